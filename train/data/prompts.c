#include "train/data/prompts.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "train/data/class_file.h"
#include "train/data/selection.h"
#include "train/support.h"

enum { MOST_FILE_BYTES = 16 << 20, MOST_TEXTS = 1 << 22, MOST_FILLED_BYTES = 256 << 20 };

typedef struct {
    const class_list *classes;
    bool *used;
    text_file file;
    caption_store templates; /* all of the owner 0 */
    caption_store plain;     /* the texts before they fill those, as class_file_parse gives them */
    class_list others;
    buffer filled;
} maker;

/* ---- Reading ---- */

static plait_status take_templates(maker *m, passage text)
{
    passage line;
    for (int64_t number = 1; passage_next_line(&text, &line); number++) {
        line = passage_trim(line);
        if (line.at == line.end || *line.at == '#')
            continue;
        if (!memmem(line.at, (size_t)(line.end - line.at), TEMPLATE_SLOT, strlen(TEMPLATE_SLOT)))
            return plait_fail(PLAIT_E_FORMAT,
                              "line %" PRId64 " has no " TEMPLATE_SLOT " for the class's name",
                              number);
        TRY(captions_add_usable(&m->templates, 0, line));
    }
    captions_finish(&m->templates);
    return m->templates.count ? PLAIT_OK : plait_fail(PLAIT_E_EMPTY, "there is no template");
}

static plait_status read_templates(maker *m, const char *templates)
{
    if (strstr(templates, TEMPLATE_SLOT))
        return blame("templates", take_templates(m, passage_of(templates)));
    if (!is_file(templates))
        return plait_fail(PLAIT_E_ARGUMENT,
                          "templates is \"%.200s\", which is no file, and has no " TEMPLATE_SLOT
                          " for the class's name",
                          templates);
    TRY(text_load(templates, MOST_FILE_BYTES, &m->file));
    return blame(templates, take_templates(m, m->file.content));
}

static plait_status read_texts(maker *m, const char *path)
{
    TRY(text_load(path, MOST_FILE_BYTES, &m->file));
    return blame(path,
                 class_file_parse(m->file.content, has_extension(path, "csv tsv"),
                                  (known_classes){m->classes, m->used}, &m->plain, &m->others));
}

/* Folders have underscores for spaces. */
static plait_status take_own_names(maker *m)
{
    for (int32_t c = 0; c < classes_count(m->classes); c++) {
        char name[PATH_MAX];
        snprintf(name, sizeof name, "%s", classes_name(m->classes, c));
        for (char *at = name; (at = strchr(at, '_'));)
            *at = ' ';
        const plait_status status =
            m->used[c] ? captions_add_usable(&m->plain, c, passage_of(name)) : PLAIT_OK;
        if (status != PLAIT_OK)
            return plait_fail(status, "the name of class %" PRId32 ": %s; give --class-names", c,
                              plait_last_error());
    }
    captions_finish(&m->plain);
    return PLAIT_OK;
}

/* ---- Filling the templates ---- */

static plait_status append(buffer *to, size_t *used, const char *text, size_t bytes)
{
    if (*used + bytes > MOST_CAPTION_BYTES)
        return plait_fail(PLAIT_E_LIMIT, "a filled template has over %d bytes", MOST_CAPTION_BYTES);
    TRY(buffer_reserve(to, *used + bytes + 1));
    memcpy(to->bytes + *used, text, bytes);
    *used += bytes;
    return PLAIT_OK;
}

static plait_status fill(maker *m, const char *template, const char *text, passage *filled)
{
    size_t used = 0;
    for (const char *slot; (slot = strstr(template, TEMPLATE_SLOT));) {
        TRY(append(&m->filled, &used, template, (size_t)(slot - template)));
        TRY(append(&m->filled, &used, text, strlen(text)));
        template = slot + strlen(TEMPLATE_SLOT);
    }
    TRY(append(&m->filled, &used, template, strlen(template)));
    *filled = (passage){(char *)m->filled.bytes, (char *)m->filled.bytes + used};
    return PLAIT_OK;
}

static plait_status add_class(maker *m, const char *name, caption_list texts, class_prompts *p,
                              int32_t *number)
{
    const caption_list templates = captions_of(&m->templates, 0);
    TRY(classes_add(&p->classes, name, number));
    for (int64_t i = 0; i < texts.count * templates.count; i++) {
        passage filled;
        TRY(fill(m, caption_at(templates, i % templates.count),
                 caption_at(texts, i / templates.count), &filled));
        TRY(captions_add_usable(&p->texts, *number, filled));
        if (p->texts.count > MOST_TEXTS || p->texts.used > MOST_FILLED_BYTES)
            return plait_fail(PLAIT_E_LIMIT, "the templates make over %d texts, or over %d MiB",
                              MOST_TEXTS, MOST_FILLED_BYTES >> 20);
    }
    return PLAIT_OK;
}

static plait_status add_classes(maker *m, class_prompts *p)
{
    const int32_t known = classes_count(m->classes);
    for (int32_t c = 0; c < known; c++) {
        const caption_list texts = captions_of(&m->plain, c);
        p->of_label[c] = NO_LABEL;
        if (texts.count)
            TRY(add_class(m, classes_name(m->classes, c), texts, p, &p->of_label[c]));
    }
    p->strangers = classes_count(&m->others);
    for (int32_t c = 0, number; c < p->strangers; c++)
        TRY(add_class(m, classes_name(&m->others, c), captions_of(&m->plain, known + c), p,
                      &number));
    captions_finish(&p->texts);
    return PLAIT_OK;
}

/* ---- The whole ---- */

static plait_status make(maker *m, const char *path, const char *templates, const dataset *set,
                         class_prompts *p)
{
    const size_t classes = (size_t)classes_count(m->classes);
    if (!p || !(m->used = calloc(classes + 1, sizeof *m->used)) ||
        !(p->of_label = calloc(classes + 1, sizeof *p->of_label)))
        return plait_fail(PLAIT_E_MEMORY, "no room for the classes' texts");
    for (int64_t i = 0; set && i < dataset_count(set); i++)
        if (dataset_label(set, i) != NO_LABEL)
            m->used[dataset_label(set, i)] = true;
    TRY(read_templates(m, templates && *templates ? templates : TEMPLATE_SLOT));
    TRY(path && *path ? read_texts(m, path) : take_own_names(m));
    return add_classes(m, p);
}

plait_status prompts_read(const char *path, const char *templates, const dataset *set,
                          class_prompts **prompts)
{
    maker m = {.classes = set ? &set->classes : &(class_list){0}};
    *prompts = calloc(1, sizeof **prompts);
    const plait_status status = make(&m, path, templates, set, *prompts);
    free(m.used);
    free(m.file.memory.bytes);
    free(m.filled.bytes);
    captions_free(&m.templates);
    captions_free(&m.plain);
    classes_free(&m.others);
    if (status != PLAIT_OK) {
        prompts_free(*prompts);
        *prompts = NULL;
    }
    return status;
}

void prompts_free(class_prompts *prompts)
{
    if (!prompts)
        return;
    classes_free(&prompts->classes);
    captions_free(&prompts->texts);
    free(prompts->of_label);
    free(prompts);
}
