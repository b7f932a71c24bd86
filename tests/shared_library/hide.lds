{
  global: plugin;
  local: *;
};
