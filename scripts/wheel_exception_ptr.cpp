// Linked into the wheel's backends. g++ 11 calls these two members of std::exception_ptr, which the
// oldest libstdc++ of manylinux does not export. Taking them from the compiler's archive would
// bring a private std::set_terminate with them, so they are made of what that library does export.
struct ExceptionPtr {
  void* exception;
};

void copy(ExceptionPtr* to,
          const ExceptionPtr* from) asm("_ZNSt15__exception_ptr13exception_ptrC1ERKS0_");
void destroy(ExceptionPtr* self) asm("_ZNSt15__exception_ptr13exception_ptrD1Ev");
void add_reference(const ExceptionPtr* self) asm(
    "_ZNSt15__exception_ptr13exception_ptr9_M_addrefEv");
void release(ExceptionPtr* self) asm("_ZNSt15__exception_ptr13exception_ptr10_M_releaseEv");

void add_reference(const ExceptionPtr* self) {
  ExceptionPtr never_destroyed;
  copy(&never_destroyed, self);
}

void release(ExceptionPtr* self) { destroy(self); }
