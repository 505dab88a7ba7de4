/* The store as a safetensors file: the header's length in 8 bytes, a JSON header that gives each
 * tensor's type, shape and place, and then the tensors, with no gaps. All is little-endian. */
#ifndef RUNTIME_SAFETENSORS_FORMAT_H
#define RUNTIME_SAFETENSORS_FORMAT_H

#include <jansson.h>

#include "runtime/file.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "tensors are saved as they are held");

#define VERSION_KEY "plait.format"
#define VERSION "1"
#define CHECKSUM_KEY "plait.crc32"

enum { LENGTH_BYTES = 8, MAX_HEADER_BYTES = 100 * 1000 * 1000 }; /* the format's own limit */

/* For each plait_dtype that a file can hold. */
extern const char *const stored_type_names[PLAIT_BF16 + 1];

plait_status no_memory_for(const char *path);
/* A new object; NULL if memory runs out. */
json_t *merge_metadata(json_t *old, json_t *overrides);

/* The sum of a CRC for each tensor and each item of the metadata, so that it holds in whatever
 * order another program writes them again. */
typedef struct checksum checksum;

checksum *checksum_new(arena *memory);
void checksum_add(checksum *c, const char *name, plait_dtype dtype, plait_shape shape,
                  file_piece content);
/* Adds the metadata, and gives the text for CHECKSUM_KEY. */
const char *checksum_finish(checksum *c, json_t *metadata);

#endif
