#include "train/data/npy.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "train/support.h"

enum { LONGEST_STRING = 31 };
enum { HAS_TYPE = 1, HAS_ORDER = 2, HAS_SHAPE = 4, HAS_ALL = 7 };

static plait_status malformed(void)
{
    return plait_fail(PLAIT_E_FORMAT, "the .npy header is damaged");
}

static void skip_spaces(const char **at)
{
    *at += strspn(*at, " \t\r\n");
}

static bool take(const char **at, const char *token)
{
    skip_spaces(at);
    const size_t length = strlen(token);
    if (strncmp(*at, token, length) != 0)
        return false;
    *at += length;
    return true;
}

static bool take_string(const char **at, char string[LONGEST_STRING + 1])
{
    if (!take(at, "'") && !take(at, "\""))
        return false;
    const char quote = (*at)[-1];
    size_t length = 0;
    for (; **at != quote; ++*at) {
        if (length == LONGEST_STRING || !isprint((unsigned char)**at))
            return false;
        string[length++] = **at;
    }
    string[length] = '\0';
    ++*at;
    return true;
}

static plait_status parse_type(const char **at)
{
    char type[LONGEST_STRING + 1] = "records";
    if (!take(at, "[") && !take_string(at, type))
        return malformed();
    if (strcmp(type + strspn(type, "|<>="), "u1") == 0)
        return PLAIT_OK;
    return plait_fail(PLAIT_E_PRECISION,
                      "the elements are '%s', not uint8; scale the pixels to 0..255 and save "
                      "them with .astype(numpy.uint8)",
                      type);
}

static plait_status parse_order(const char **at, bool *column_major)
{
    *column_major = take(at, "True");
    return *column_major || take(at, "False") ? PLAIT_OK : malformed();
}

static plait_status parse_shape(const char **at, plait_shape *shape)
{
    if (!take(at, "("))
        return malformed();
    for (shape->rank = 0; !take(at, ")"); take(at, ",")) {
        if (!isdigit((unsigned char)**at))
            return malformed();
        if (shape->rank == PLAIT_MAX_RANK)
            return plait_fail(PLAIT_E_LIMIT, "the array has over %d axes", PLAIT_MAX_RANK);
        char *end;
        shape->dims[shape->rank++] = strtoll(*at, &end, 10); /* saturates, and is refused later */
        *at = end;
        take(at, "L"); /* Python 2 marked long integers */
    }
    return PLAIT_OK;
}

static plait_status parse_entry(const char **at, array_header *header, int *seen)
{
    char key[LONGEST_STRING + 1];
    if (!take_string(at, key) || !take(at, ":"))
        return malformed();
    if (strcmp(key, "descr") == 0) {
        *seen |= HAS_TYPE;
        return parse_type(at);
    }
    if (strcmp(key, "fortran_order") == 0) {
        *seen |= HAS_ORDER;
        return parse_order(at, &header->column_major);
    }
    if (strcmp(key, "shape") == 0) {
        *seen |= HAS_SHAPE;
        return parse_shape(at, &header->shape);
    }
    return malformed();
}

plait_status npy_parse_header(const char *text, array_header *header)
{
    if (!take(&text, "{"))
        return malformed();
    int seen = 0;
    for (; !take(&text, "}"); take(&text, ","))
        TRY(parse_entry(&text, header, &seen));
    return seen == HAS_ALL ? PLAIT_OK : malformed();
}
