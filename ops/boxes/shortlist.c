#include "ops/boxes/shortlist.h"

#include <string.h>

enum { DIGIT_BITS = 8, DIGITS = 1 << DIGIT_BITS, KEY_BITS = 64, LEAST_HEADROOM = 256 };

shortlist carve_shortlist(carver *memory, int64_t total, int64_t wanted)
{
    const int64_t roomy = wanted < total ? 2 * wanted + LEAST_HEADROOM : total;
    shortlist list = {.capacity = roomy < total ? roomy : total, .wanted = wanted};
    list.at = carve(memory, list.capacity, sizeof *list.at);
    list.spare = carve(memory, list.capacity, sizeof *list.spare);
    return list;
}

void shortlist_add(shortlist *list, candidate c)
{
    if (list->count == list->capacity) {
        shortlist_sort(list);
        list->floor = list->at[list->count - 1].score;
    }
    list->at[list->count++] = c;
}

/* It rises as the score falls. Negating leaves an f32's trailing zeros, and makes one of 0 and -0.
 */
static uint64_t key_of(const candidate *c)
{
    const uint64_t sign = UINT64_C(1) << (KEY_BITS - 1);
    uint64_t bits;
    memcpy(&bits, &c->score, sizeof bits);
    return bits & sign ? bits : sign - bits;
}

static void sort_by_digit(shortlist *list, int shift)
{
    candidate *from = list->at, *to = list->spare;
    const int64_t count = list->count;
    int64_t places[DIGITS + 1] = {0};
    for (int64_t i = 0; i < count; i++)
        places[(key_of(&from[i]) >> shift) % DIGITS + 1]++;
    for (int digit = 1; digit < DIGITS; digit++)
        places[digit] += places[digit - 1];
    for (int64_t i = 0; i < count; i++)
        to[places[(key_of(&from[i]) >> shift) % DIGITS]++] = from[i];
    list->at = to, list->spare = from;
}

/* A radix sort, of only those bits in which the keys differ. */
void shortlist_sort(shortlist *list)
{
    uint64_t differing = 0;
    for (int64_t i = 1; i < list->count; i++)
        differing |= key_of(&list->at[i]) ^ key_of(&list->at[0]);
    for (int shift = 0; shift < KEY_BITS; shift++)
        if (differing >> shift & 1) {
            sort_by_digit(list, shift);
            shift += DIGIT_BITS - 1;
        }
    if (list->count > list->wanted)
        list->count = list->wanted;
}
