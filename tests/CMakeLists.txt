foreach(folder IN ITEMS
        base quant checkpoint backend models text sampling scheduler engine frontend server cli)
  add_subdirectory(${folder})
endforeach()
