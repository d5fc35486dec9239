cpdef str readable(str text)
