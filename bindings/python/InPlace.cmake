# Lays the package out in BUILD/python as pip would, but with links, so that edits need no build.
set(site ${PROJECT_BINARY_DIR}/python)
set(package ${site}/convoke)
set_target_properties(convoke_python PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})

file(MAKE_DIRECTORY ${package}/lib ${package}/include)
file(CREATE_LINK ${header} ${package}/include/convoke.h SYMBOLIC)
file(CREATE_LINK ${PROJECT_BINARY_DIR}/libconvoke.so.1 ${package}/lib/libconvoke.so.1 SYMBOLIC)
file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/convoke convoke/*)
list(REMOVE_ITEM entries __pycache__)
foreach(entry ${entries})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/convoke/${entry} ${package}/${entry} SYMBOLIC)
endforeach()

file(STRINGS pyproject.toml entry_points REGEX "^(convoke = |\\[project.entry-points)")
list(JOIN entry_points "\n" entry_points)
string(REGEX REPLACE "\"|project.entry-points." "" entry_points "${entry_points}")
file(WRITE ${site}/convoke.dist-info/entry_points.txt "${entry_points}\n")
file(WRITE ${site}/convoke.dist-info/METADATA
     "Metadata-Version: 2.1\nName: convoke\nVersion: ${PROJECT_VERSION}\n")
