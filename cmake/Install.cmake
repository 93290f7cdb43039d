# The installed files. Every path in them is relative, so the prefix can be moved.
option(CONVOKE_INSTALL "Give Convoke's files to cmake --install" ${PROJECT_IS_TOP_LEVEL})
if(NOT CONVOKE_INSTALL)
  return()
endif()
include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/Convoke)

install(FILES bindings/c/convoke.h bindings/c/convoke.hpp TYPE INCLUDE)
install(DIRECTORY bindings/c/convoke TYPE INCLUDE)
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/doc/convoke RENAME copyright)
if(CONVOKE_WITH_TOOL)
  install(TARGETS convoke_tool)
endif()
if(CONVOKE_WITH_NCCL)
  install(TARGETS convoke_nccl LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/convoke/nccl)
endif()
install(TARGETS convoke EXPORT ConvokeTargets)
install(TARGETS convoke_static EXPORT ConvokeStaticTargets)

install(EXPORT ConvokeTargets NAMESPACE Convoke:: DESTINATION ${package_dir})
install(EXPORT ConvokeStaticTargets NAMESPACE Convoke:: DESTINATION ${package_dir})
write_basic_package_version_file(ConvokeConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/ConvokeConfig.cmake ${PROJECT_BINARY_DIR}/ConvokeConfigVersion.cmake
        DESTINATION ${package_dir})

file(RELATIVE_PATH pkgconfig_to_include ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
     ${CMAKE_INSTALL_FULL_INCLUDEDIR})
foreach(file convoke.pc convoke-shared.pc)
  configure_file(cmake/${file}.in ${file} @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${file} DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endforeach()

if(PROJECT_IS_TOP_LEVEL)
  include(${CMAKE_CURRENT_LIST_DIR}/Package.cmake)
endif()
