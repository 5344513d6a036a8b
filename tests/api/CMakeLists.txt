# Each group of chapters lists its tests in a file of its own.
file(GLOB lists CONFIGURE_DEPENDS *.cmake)
foreach(list IN LISTS lists)
  include(${list})
endforeach()
