/* The text beneath the builder. Each function adds one line, and shares or checks nothing. The line
 * goes into the scope at `depth`, or else into that of its result, or else into the innermost. */
#ifndef PTX_SYNTAX_H
#define PTX_SYNTAX_H

#include "ptx/builder.h"

/* Such as ".v4.f32". 16-bit numbers move as words, unless there is only one. */
const char *vector_suffix(plait_dtype type, int count);

/* The operands end early at one that is zeroed. */
void write_instruction(ptx_builder *b, int depth, const char *opcode, const char *suffix, int count,
                       const reg *operands);
void write_move(ptx_builder *b, int depth, reg to, reg from);
/* Several results or operands go in braces. */
void write_vectors(ptx_builder *b, const char *opcode, const char *suffix, int results,
                   const reg *to, int operands, const reg *from);
/* Reads something that has a name: `before`, then `number` unless it is negative, then `after`. */
void write_named(ptx_builder *b, const char *opcode, reg to, const char *before, int64_t number,
                 const char *after);
void write_load(ptx_builder *b, reg guard, const char *opcode, const char *suffix, int count,
                const reg *to, ptx_address from);
void write_store(ptx_builder *b, reg guard, const char *opcode, const char *suffix, ptx_address to,
                 int count, const reg *from);

void write_label(ptx_builder *b, const ptx_scope *s);
void write_jump(ptx_builder *b, reg condition, const ptx_scope *target);
/* All the lines of a scope that has been closed. */
void write_scope(ptx_builder *b, const ptx_scope *s);

#endif
