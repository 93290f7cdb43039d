// Stands in for libFuzzer: runs a target once on each file that it is given.
#include <cstdint>
#include <cstdio>
#include <vector>

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size);

int main(int argc, char** argv) {
  if (argc < 2) {
    std::fprintf(stderr, "%s: the corpus is empty\n", argv[0]);
    return 1;
  }
  for (int i = 1; i < argc; ++i) {
    std::fprintf(stderr, "replaying %s\n", argv[i]);
    std::FILE* file = std::fopen(argv[i], "rb");
    if (file == nullptr) {
      std::perror(argv[i]);
      return 1;
    }
    std::vector<uint8_t> input;
    for (int byte = 0; (byte = std::fgetc(file)) != EOF;) input.push_back(byte);
    std::fclose(file);
    input.shrink_to_fit();  // so that a sanitizer sees a read past the end
    LLVMFuzzerTestOneInput(input.data(), input.size());
  }
  return 0;
}
