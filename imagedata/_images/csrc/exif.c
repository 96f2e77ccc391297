#include <string.h>

#include "sources.h"

enum { ORIENTATION_TAG = 0x0112, ENTRY_BYTES = 12 };

/* A number of `size` bytes, or -1 if the block ends before it does. */
static int64_t number_at(Bytes tiff, int64_t at, int size)
{
    if (at < 0 || (uint64_t)(at + size) > tiff.size)
        return -1;
    int64_t number = 0;
    for (int i = 0; i < size; i++)
        number = number << 8 | tiff.data[at + (tiff.data[0] == 'M' ? i : size - 1 - i)];
    return number;
}

int exif_orientation(Bytes exif)
{
    static const int integer_sizes[] = {[1] = 1, [3] = 2, [4] = 4, [8] = 2, [9] = 4}; /* by TIFF's number for a type */
    if (exif.size < 10 || (memcmp(exif.data + 6, "II*\0", 4) != 0 && memcmp(exif.data + 6, "MM\0*", 4) != 0))
        return 1;
    const Bytes tiff = {exif.data + 6, exif.size - 6};
    const int64_t directory = number_at(tiff, 4, 4), count = number_at(tiff, directory, 2);
    for (int64_t entry = directory + 2; entry < directory + 2 + ENTRY_BYTES * count; entry += ENTRY_BYTES) {
        const int64_t type = number_at(tiff, entry + 2, 2);
        if (type < 0)
            break;
        if (number_at(tiff, entry, 2) == ORIENTATION_TAG && type <= 9 && integer_sizes[type]) {
            const int64_t value = number_at(tiff, entry + 8, integer_sizes[type]);
            return value >= 1 && value <= 8 ? (int)value : 1;
        }
    }
    return 1;
}
