/* Preloaded, it plays a libjpeg that reaches its coefficients without the memory manager's public method. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#include <jpeglib.h>

static JBLOCKARRAY unread_array(j_common_ptr info, jvirt_barray_ptr array, JDIMENSION first, JDIMENSION count,
                                boolean writable)
{
    return *(JBLOCKARRAY *)array;
}

boolean jpeg_start_output(j_decompress_ptr info, int scan)
{
    boolean (*real)(j_decompress_ptr, int) = dlsym(dlopen(LIBRARY, RTLD_LAZY), "jpeg_start_output");
    info->mem->access_virt_barray = unread_array;
    return real(info, scan);
}
