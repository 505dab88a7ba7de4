#include "train/data/header.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "train/support.h"

#define NPY_MAGIC "\x93NUM"

enum { MAGIC_BYTES = 4, IDX_UNSIGNED_BYTE = 0x08, IDX_LAST_TYPE = 0x0E, LONGEST_STRING = 31 };
enum { HAS_TYPE = 1, HAS_ORDER = 2, HAS_SHAPE = 4, HAS_ALL = 7 };

static plait_status cut_off(void)
{
    return plait_fail(PLAIT_E_FORMAT, "the file is cut off");
}

static plait_status too_many_axes(void)
{
    return plait_fail(PLAIT_E_LIMIT, "the array has over %d axes", PLAIT_MAX_AXES);
}

/* ---- .npy: "{'descr': '|u1', 'fortran_order': False, 'shape': (60000, 28, 28), }" ---- */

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

static plait_status parse_type(const char **at, element_type *type)
{
    static const char *const known[] = {"b1", "u1", "u2", "u4", "u8", "i1",
                                        "i2", "i4", "i8", "f2", "f4", "f8"};
    char text[LONGEST_STRING + 1] = "records";
    if (!take(at, "[") && !take_string(at, text))
        return malformed();
    const char *code = text + strspn(text, "|<>=");
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (strcmp(code, known[i]) == 0) {
            type->kind = *code == 'f'   ? REAL_ELEMENT
                         : *code == 'i' ? SIGNED_ELEMENT
                                        : UNSIGNED_ELEMENT;
            type->bytes = code[1] - '0';
            type->big_endian = *text == '>';
            return PLAIT_OK;
        }
    return plait_fail(PLAIT_E_PRECISION, "the elements are '%s', not integers or floats", text);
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
        if (shape->rank == PLAIT_MAX_AXES)
            return too_many_axes();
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
        return parse_type(at, &header->type);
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

static plait_status parse_entries(const char *text, array_header *header)
{
    if (!take(&text, "{"))
        return malformed();
    int seen = 0;
    for (; !take(&text, "}"); take(&text, ","))
        TRY(parse_entry(&text, header, &seen));
    return seen == HAS_ALL ? PLAIT_OK : malformed();
}

static plait_status parse_npy(const uint8_t *bytes, size_t count, array_header *header)
{
    enum { VERSION_AT = 6, LENGTH_AT = 8 };
    if (count < LENGTH_AT)
        return cut_off();
    const int version = bytes[VERSION_AT];
    if (memcmp(bytes + MAGIC_BYTES, "PY", 2) != 0 || version < 1 || version > 3)
        return plait_fail(PLAIT_E_FORMAT, "not a .npy file of version 1, 2 or 3");
    const size_t text_at = LENGTH_AT + (version == 1 ? 2 : 4);
    if (count < text_at)
        return cut_off();
    size_t length = 0;
    for (size_t i = text_at; i-- > LENGTH_AT;)
        length = length << 8 | bytes[i];
    if (length > HEADER_MOST_TEXT)
        return plait_fail(PLAIT_E_LIMIT, "the header has over %d bytes", HEADER_MOST_TEXT);
    header->bytes = text_at + length;
    if (count < header->bytes)
        return cut_off();
    char text[HEADER_MOST_TEXT + 1] = "";
    memcpy(text, bytes + text_at, length);
    return parse_entries(text, header);
}

void header_write_npy(FILE *file, const char *type, plait_shape shape)
{
    enum { START_BYTES = 10, TEXT_BYTES = 128 - START_BYTES };
    static const char start[START_BYTES] = {'\x93', 'N', 'U', 'M', 'P', 'Y', 1, 0, TEXT_BYTES, 0};
    fwrite(start, 1, sizeof start, file);
    int used = fprintf(file, "{'descr': '%s', 'fortran_order': False, 'shape': (", type);
    for (int axis = 0; axis < shape.rank; axis++)
        used += fprintf(file, "%" PRId64 ", ", shape.dims[axis]);
    fprintf(file, "%-*s\n", TEXT_BYTES - 1 - used, ")}");
}

/* ---- IDX: two zeros, the type, the rank, and each size in four bytes ---- */

static plait_status parse_idx(const uint8_t *bytes, size_t count, array_header *header)
{
    const int type = bytes[2], rank = bytes[3];
    if (type != IDX_UNSIGNED_BYTE)
        return plait_fail(PLAIT_E_PRECISION, "the IDX type is 0x%02X, not unsigned bytes (0x08)",
                          (unsigned)type);
    if (rank > PLAIT_MAX_AXES)
        return too_many_axes();
    header->bytes = MAGIC_BYTES + 4 * (size_t)rank;
    if (count < header->bytes)
        return cut_off();
    header->type.bytes = 1;
    for (const uint8_t *b = bytes + MAGIC_BYTES; header->shape.rank < rank; b += 4)
        header->shape.dims[header->shape.rank++] =
            (int64_t)b[0] << 24 | b[1] << 16 | b[2] << 8 | b[3];
    return PLAIT_OK;
}

bool starts_an_array(const uint8_t *bytes, size_t count)
{
    return count >= MAGIC_BYTES &&
           (memcmp(bytes, NPY_MAGIC, MAGIC_BYTES) == 0 ||
            (!bytes[0] && !bytes[1] && bytes[2] >= IDX_UNSIGNED_BYTE && bytes[2] <= IDX_LAST_TYPE));
}

plait_status header_parse(const uint8_t *bytes, size_t count, array_header *header)
{
    *header = (array_header){0};
    if (count < MAGIC_BYTES)
        return cut_off();
    if (!starts_an_array(bytes, count))
        return plait_fail(PLAIT_E_FORMAT, "neither an IDX nor a .npy file");
    TRY((*bytes ? parse_npy : parse_idx)(bytes, count, header));
    if (plait_shape_count(header->shape) < 0)
        return plait_fail(PLAIT_E_LIMIT, "the header claims more than 2^40 elements");
    return PLAIT_OK;
}
