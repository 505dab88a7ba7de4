/* Text: CLIP's tokenizer, and its encoder. T, the context, counts the ids of one text. */
#ifndef PLAIT_TEXT_H
#define PLAIT_TEXT_H

#include "plait/layers.h"

#define PLAIT_MAX_VOCABULARY (1 << 24)
#define PLAIT_MAX_TEXT_BYTES (1 << 22)

/* ---- The tokenizer ----
 *
 * Byte-pair encoding, with the ids of open_clip: 256 bytes, the same 256 at the end of a word, one
 * id for each merge, the start and the end. Any number of threads may use a tokenizer at once, if
 * they may use its allocator. */

typedef struct plait_tokenizer plait_tokenizer;

typedef struct {
    size_t size;
    /* The text of a file with one merge a line, such as Hugging Face's merges.txt or open_clip's
     * bpe_simple_vocab_16e6.txt. With NULL, each byte is a token. */
    const char *merges;
    size_t merges_bytes;
    int64_t vocabulary; /* the most ids, from 514 up; the merges past that are not read */
    const plait_allocator *allocator;
} plait_tokenizer_options;

#define PLAIT_TOKENIZER(...)                                                                       \
    PLAIT_OPTIONS(plait_tokenizer_options, .vocabulary = 49408, __VA_ARGS__)

/* FORMAT, with the line's number, for one that is not two known tokens, or if there is no merge. */
PLAIT_API plait_status plait_tokenizer_new(const plait_tokenizer_options *options,
                                           plait_tokenizer **tokenizer);
PLAIT_API void plait_tokenizer_free(plait_tokenizer *tokenizer);

/* The number of ids, of which the last two are the start and the end. */
PLAIT_API int64_t plait_tokenizer_vocabulary(const plait_tokenizer *tokenizer);

/* Writes `ids` [context]: the start, the text's tokens, the end, and zeros. A text that is too long
 * is cut short, and keeps the end. `length` may be NULL, or gets the context that all of the text
 * needs. The text is UTF-8, where an invalid byte counts as U+FFFD. ARGUMENT if context < 2. */
PLAIT_API plait_status plait_tokenize(const plait_tokenizer *tokenizer, const char *text,
                                      size_t bytes, int32_t *ids, int64_t context, int64_t *length);

/* ---- The encoder ---- */

typedef struct {
    size_t size;
    int64_t vocabulary;
    int64_t width;
    int depth;
    int heads;         /* 0 for as many of 64 features as fit */
    int64_t end_token; /* its id; 0 for each text's highest, as with plait_tokenize */
    plait_activation activation;
} plait_text_encoder_options;

#define PLAIT_TEXT_ENCODER(...)                                                                    \
    PLAIT_OPTIONS(plait_text_encoder_options, .vocabulary = 49408, .width = 512, .depth = 12,      \
                  .activation = PLAIT_ACTIVATION_QUICK_GELU, __VA_ARGS__)

/* Integer ids [N, T] to features [N, width] of the type `dtype`: a causal transformer's result at
 * the first end token. What follows that is padding: any ids, but no higher ones if end_token is 0.
 * A text with no end token, or with an id outside the vocabulary before it, gives NaN, so that the
 * step is rejected.
 * It is a layer, as in plait/layers.h. State: "token_embed" [vocabulary, width], "pos_embed"
 * [T, width], and plait_transformer's. */
PLAIT_API plait_tensor plait_text_encoder(plait_scope scope, plait_tensor ids, plait_dtype dtype,
                                          const plait_text_encoder_options *options);

#endif
