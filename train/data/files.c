#include "train/data/files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "train/support.h"

/* JPEG's own scaling is coarse, and an antialiased resize from so many times the size hides that.
 * Less will do on a canvas, since views are resampled from it again. */
enum { SIZE_GAP = 4, CANVAS_GAP = 2 };

typedef enum { IN_OWN_FILE, IN_ARCHIVE, IN_UNPACKED, IN_LOST_PART } whereabouts;

/* All that memory holds of an image, besides its name. */
typedef struct {
    size_t name; /* in `names` */
    int64_t offset;
    uint32_t bytes; /* at most FILE_MOST_BYTES + 1 */
    int32_t label;
    uint16_t path_length; /* of the name's first part, which is the file's */
    uint8_t where;
} entry;

typedef struct {
    source base;
    char root[PATH_MAX];
    buffer entries, names;
    size_t names_used;
    blob unpacked;
} files;

static entry *entry_of(const source *s, int64_t item)
{
    return (entry *)((const files *)s)->entries.bytes + item;
}

static const char *text_of(const source *s, const entry *e)
{
    return (const char *)((const files *)s)->names.bytes + e->name;
}

/* ---- Reading ---- */

static const char *name_of(const source *s, int64_t item, char name[PATH_MAX])
{
    snprintf(name, PATH_MAX, "%s", text_of(s, entry_of(s, item)));
    return name;
}

static int32_t label_of(const source *s, int64_t item)
{
    return entry_of(s, item)->label;
}

static int64_t identity(const source *s, int64_t item)
{
    return (int64_t)entry_of(s, item)->name;
}

static int64_t stored_bytes(const source *s, int64_t item)
{
    const uint32_t bytes = entry_of(s, item)->bytes;
    return bytes > FILE_MOST_BYTES ? 0 : bytes;
}

static plait_status read_file(const source *s, const entry *e, uint8_t *to, size_t bytes)
{
    char name[PATH_MAX], path[PATH_MAX];
    snprintf(name, sizeof name, "%.*s", e->path_length, text_of(s, e));
    TRY(join_path(path, *name == '/' ? "" : ((const files *)s)->root, name));
    const int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0) {
        const bool exhausted = errno == EMFILE || errno == ENFILE || errno == ENOMEM;
        return plait_fail(exhausted ? PLAIT_E_MEMORY : PLAIT_E_IO, "%s%s", strerror(errno),
                          errno == ENOENT && has_accents(name) ? ACCENTS_HINT : "");
    }
    const plait_status status = read_at(file, e->offset, to, bytes);
    close(file);
    return status;
}

static plait_status fetch(const source *s, int64_t item, uint8_t *to, size_t bytes)
{
    const entry *e = entry_of(s, item);
    if (e->where == IN_LOST_PART)
        return plait_fail(PLAIT_E_FORMAT, "the archive is damaged or cut off; its rest is lost");
    if (e->bytes > FILE_MOST_BYTES)
        return plait_fail(PLAIT_E_LIMIT, "the file has over %d MiB", FILE_MOST_BYTES >> 20);
    if (e->where != IN_UNPACKED)
        TRY(read_file(s, e, to, bytes));
    else if (bytes)
        TRY(blob_read(&((const files *)s)->unpacked, e->offset, to, bytes));
    return e->bytes ? PLAIT_OK : plait_fail(PLAIT_E_FORMAT, "the file is empty");
}

static plait_status decode(const source *s, workspace *work, size_t bytes, image_form form,
                           picture *decoded)
{
    (void)s;
    image wanted = {.height = (int)form.height, .width = (int)form.width}, result;
    if (form.mixed) {
        image_info info;
        TRY(image_probe(work->stored.bytes, bytes, &info));
        wanted = (image){.height = info.height, .width = info.width};
        image_fit(&wanted, (int)form.height, (int)form.width);
    }
    const int gap = form.mixed ? CANVAS_GAP : SIZE_GAP;
    const image_request request = {(int)form.channels, gap * wanted.height, gap * wanted.width};
    TRY(image_decode(&work->decoding, work->stored.bytes, bytes, request, &result));
    *decoded = picture_of_image(result);
    return PLAIT_OK;
}

static void free_files(source *s)
{
    files *f = (files *)s;
    free(f->entries.bytes);
    free(f->names.bytes);
    blob_free(&f->unpacked);
    free(f);
}

static const source_kind files_kind = {name_of, label_of, identity,  stored_bytes,
                                       fetch,   decode,   free_files};

/* ---- Indexing ---- */

plait_status files_new(const char *root, const char *about, source **s)
{
    files *f = calloc(1, sizeof *f);
    if (!f)
        return plait_fail(PLAIT_E_MEMORY, "out of memory");
    f->base = (source){.kind = &files_kind, .about = about};
    *s = &f->base;
    return join_path(f->root, root, "");
}

static plait_status add(source *s, const char *file, const char *member, int64_t bytes, entry e)
{
    files *f = (files *)s;
    char name[PATH_MAX];
    TRY(join_path(name, member ? file : "", member ? member : file));
    const size_t size = strlen(name) + 1;
    TRY(buffer_reserve(&f->names, f->names_used + size));
    TRY(buffer_reserve(&f->entries, ((size_t)s->count + 1) * sizeof e));
    e.name = f->names_used;
    e.bytes = bytes > FILE_MOST_BYTES || bytes < 0 ? FILE_MOST_BYTES + 1 : (uint32_t)bytes;
    e.label = NO_LABEL;
    e.path_length = (uint16_t)strlen(file);
    memcpy(f->names.bytes + e.name, name, size);
    f->names_used += size;
    *entry_of(s, s->count++) = e;
    return PLAIT_OK;
}

plait_status files_add(source *s, const char *name, int64_t bytes)
{
    return add(s, name, NULL, bytes, (entry){.where = IN_OWN_FILE});
}

plait_status files_add_member(source *s, const char *archive, const stream *member)
{
    if (member->plain || member->most > FILE_MOST_BYTES)
        return add(s, archive, member->name, member->most,
                   (entry){.offset = member->start, .where = IN_ARCHIVE});
    blob *unpacked = &((files *)s)->unpacked;
    const int64_t start = unpacked->size;
    TRY(stream_copy(member, member->most, unpacked));
    return add(s, archive, member->name, unpacked->size - start,
               (entry){.offset = start, .where = IN_UNPACKED});
}

plait_status files_add_loss(source *s, const char *archive)
{
    return add(s, archive, NULL, 0, (entry){.where = IN_LOST_PART});
}

plait_status files_label(source *s, const char *class_name)
{
    return classes_add(&s->classes, class_name, &entry_of(s, s->count - 1)->label);
}

int64_t files_latest(const source *s)
{
    return identity(s, s->count - 1);
}

/* "a.txt" goes with "a.jpg", and so does "a.jpg.txt". */
static bool find_caption_file(const source *s, const char *name, char path[PATH_MAX])
{
    char whole[PATH_MAX];
    if (join_path(whole, *name == '/' ? "" : ((const files *)s)->root, name) != PLAIT_OK)
        return false;
    const char *dot = strrchr(whole, '.');
    const size_t stems[] = {dot && !strchr(dot, '/') ? (size_t)(dot - whole) : strlen(whole),
                            strlen(whole)};
    for (size_t i = 0; i < COUNT_OF(stems); i++)
        if (snprintf(path, PATH_MAX, "%.*s.txt", (int)stems[i], whole) < PATH_MAX &&
            strcmp(path, whole) != 0 && is_file(path))
            return true;
    return false;
}

plait_status files_caption_from_beside(source *s)
{
    text_file file = {0};
    plait_status status = PLAIT_OK;
    for (int64_t item = 0; item < s->count && status == PLAIT_OK; item++) {
        char path[PATH_MAX];
        if (!find_caption_file(s, text_of(s, entry_of(s, item)), path))
            continue;
        s->ignored -= s->ignored > 0;
        status = text_load(path, MOST_CAPTION_BYTES, &file);
        status = status == PLAIT_OK
                     ? captions_add_lines(&s->captions, identity(s, item), file.content)
                     : captions_add_failure(&s->captions, identity(s, item), status);
    }
    free(file.memory.bytes);
    return status;
}

static int by_name(const void *first, const void *second, void *s)
{
    const entry *a = first, *b = second;
    const int lead = strcmp(text_of(s, a), text_of(s, b));
    return lead ? lead : (a->name > b->name) - (a->name < b->name);
}

void files_sort(source *s)
{
    if (s->kind == &files_kind && s->count)
        qsort_r(entry_of(s, 0), (size_t)s->count, sizeof(entry), by_name, s);
}
