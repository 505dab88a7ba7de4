/* Takes the place of the static libtiff's JBIG codec, which would link libjbig into the GPU bundle.
 * A TIFF that is compressed so then fails to open, and counts as damaged. */
#include <tiffio.h>

int TIFFInitJBIG(TIFF *file, int scheme);

int TIFFInitJBIG(TIFF *file, int scheme)
{
    (void)file;
    (void)scheme;
    return 0;
}
