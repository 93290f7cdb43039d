# Reading the headers takes most of a file's time, so compiling a folder as one file is two to three
# times as quick. CMake's own unity groups cannot be given options of their own, and they name their
# sources by absolute paths, which keeps a second clone from using the compiler's cache.
option(CONVOKE_UNITY_BUILD "Compile each folder as one file" ON)

if(CONVOKE_UNITY_BUILD)
  # g++ takes an included source for a header, in which a coroutine's lambdas would be a mistake.
  add_compile_options($<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-subobject-linkage>)
endif()

# convoke_join_folders(LIST [REGEX...])
#
# Replaces the sources in the variable LIST with a unity/FOLDER/whole.cpp for each folder.
# A source stays apart if it matches a regex, or has been given options or definitions of its own.
# So does one that uses gnu::flatten, which would inline most of its folder and take minutes.
function(convoke_join_folders list)
  if(NOT CONVOKE_UNITY_BUILD)
    return()
  endif()
  set(candidates ${${list}})
  foreach(regex ${ARGN})
    list(FILTER candidates EXCLUDE REGEX ${regex})
  endforeach()

  set(folders "")
  foreach(source ${candidates})
    get_source_file_property(options ${source} COMPILE_OPTIONS)
    get_source_file_property(definitions ${source} COMPILE_DEFINITIONS)
    file(STRINGS ${source} flattened REGEX gnu::flatten)
    if(NOT options AND NOT definitions AND flattened STREQUAL "")
      list(REMOVE_ITEM ${list} ${source})
      cmake_path(ABSOLUTE_PATH source NORMALIZE)
      cmake_path(RELATIVE_PATH source BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
      cmake_path(GET source PARENT_PATH folder)
      list(APPEND folders ${folder})
      string(APPEND includes_of_${folder} "#include \"${source}\"\n")
    endif()
  endforeach()

  list(REMOVE_DUPLICATES folders)
  foreach(folder ${folders})
    set(whole ${CMAKE_CURRENT_BINARY_DIR}/unity/${folder}/whole.cpp)
    file(CONFIGURE OUTPUT ${whole} CONTENT "${includes_of_${folder}}")
    set_source_files_properties(${whole} PROPERTIES INCLUDE_DIRECTORIES ${PROJECT_SOURCE_DIR})
    list(APPEND ${list} ${whole})
  endforeach()
  set(${list} ${${list}} PARENT_SCOPE)
endfunction()
