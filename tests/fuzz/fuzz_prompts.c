#include <stdlib.h>
#include <string.h>

#include "tests/fuzz/target.h"
#include "train/data/class_file.h"
#include "train/support.h"

void fuzz_write_seeds(const char *folder)
{
    put_text(folder, "lines", "a hot dog, hot\r\n# pets\r\nmy cat\r\n7\r\n");
    put_text(folder, "rows", "cat,\"a, b\"\nhot dog,c, d\n7.0,e\nfox,f\n");
    put_text(folder, "titled", "\xEF\xBB\xBFMine\nprompt;class;\nx;cat;\ny;hot_dog;\nz;7;\n");
}

static plait_status parse(passage text, const char *const *names)
{
    static const bool used[] = {true, true, false};
    class_list classes = {0}, others = {0};
    caption_store texts = {0};
    for (int32_t number; *names; names++)
        classes_add(&classes, *names, &number);
    const plait_status status = class_file_parse(text, (text.end - text.at) % 2,
                                                 (known_classes){&classes, used}, &texts, &others);
    for (int32_t c = 0; status == PLAIT_OK && c < 2 && c < classes_count(&classes); c++)
        if (!captions_of(&texts, c).count)
            abort();
    captions_free(&texts);
    classes_free(&classes);
    classes_free(&others);
    return status;
}

/* From a copy with nothing after it, so that reading past the end is caught. */
plait_status fuzz_read(const char *path)
{
    size_t bytes;
    char *file = get_file("", path, &bytes), *copy = checked_calloc(bytes + !bytes, 1);
    const passage text = {memcpy(copy, file, bytes), copy + bytes};
    parse(text, (const char *[]){NULL});
    parse(text, (const char *[]){"0", "1", "2", NULL});
    const plait_status status = parse(text, (const char *[]){"cat", "hot_dog", "7", NULL});
    free(copy);
    free(file);
    return status;
}
