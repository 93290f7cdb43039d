# The Debian package, which cpack makes of the installed files.
set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_NAME convoke)
set(CPACK_PACKAGE_CONTACT "The Convoke project" CACHE STRING "The Debian package's maintainer")
set(CPACK_PACKAGE_DESCRIPTION
    "Allreduce, broadcast, alltoall and the other collectives behind a C ABI, with
no need for MPI. This package holds the libraries, their headers and the
convoke command.")
set(CPACK_STRIP_FILES ON)

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION libs)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)

# dpkg-shlibdeps cannot see what is loaded on demand. The -dev packages are for the static library.
set(suggested libhwloc-dev libssl-dev)
if(convoke_has_verbs)
  list(APPEND suggested libibverbs1 ibverbs-providers)
endif()
if(convoke_has_fabric)
  list(APPEND suggested libfabric1)
endif()
list(JOIN suggested ", " CPACK_DEBIAN_PACKAGE_SUGGESTS)

include(CPack)
