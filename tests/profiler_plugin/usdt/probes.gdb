# Stops once at each probe, in the order in which probed_program reaches them.
set breakpoint pending on
tbreak -probe-stap keyway:scope_start
run
printf "scope %s %d\n", $_probe_arg0, $_probe_arg1
tbreak -probe-stap keyway:operator_start
continue
printf "start %s %d %d %s\n", $_probe_arg0, $_probe_arg1, *((long**)$_probe_arg2)[1], ((char**)$_probe_arg3)[1]
tbreak -probe-stap keyway:operator_end
continue
printf "end %s\n", $_probe_arg0
tbreak -probe-stap keyway:scope_end
continue
printf "scope end %s\n", $_probe_arg0
tbreak -probe-stap keyway:operator_args
run
printf "args %s\n", $_probe_arg1
