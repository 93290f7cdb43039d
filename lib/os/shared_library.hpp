// A library that is loaded on demand, so that Convoke runs where it is missing.
#pragma once

#include <initializer_list>
#include <string>

namespace convoke::os {

// It is never unloaded, since its threads and exit handlers may outlive any user.
class SharedLibrary {
 public:
  // `file` is looked for as the dynamic linker would. The Error starts with `need`, as in
  // "verbs needs libibverbs.so.1, which cannot be loaded: ...".
  SharedLibrary(const std::string& file, const std::string& need)
      : SharedLibrary(std::initializer_list<const char*>{file.c_str()}, need) {}

  // The first of them that loads.
  SharedLibrary(std::initializer_list<const char*> files, const std::string& need);

  // Null if the library lacks it.
  void* find(const char* name) const;

  // Throws if the library lacks it.
  template <class Function>
  void load(Function*& function, const char* name) const {
    function = reinterpret_cast<Function*>(require(name));
  }

 private:
  void* require(const char* name) const;

  std::string file_;
  void* handle_ = nullptr;
};

}  // namespace convoke::os
