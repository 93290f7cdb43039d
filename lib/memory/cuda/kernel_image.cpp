// build.cmake defines the two macros.
#include "memory/cuda/kernel_image.hpp"

#ifdef CONVOKE_KERNEL_IMAGE

asm(".pushsection .rodata\n"
    ".balign 64\n"
    "convoke_kernel_image:\n"
    ".incbin \"" CONVOKE_KERNEL_IMAGE
    "\"\n"
    ".popsection");

extern "C" [[gnu::visibility("hidden")]] const char convoke_kernel_image[];

convoke::cuda::KernelImage convoke::cuda::kernel_image() {
  return {convoke_kernel_image, CONVOKE_TOOLKIT_VERSION};
}

#else

convoke::cuda::KernelImage convoke::cuda::kernel_image() { return {}; }

#endif
