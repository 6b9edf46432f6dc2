// jitscope has node load this after the switches that it adds. It takes them out of `process.execArgv`,
// which programs pass on to workers, where V8's options are refused.
const last = process.execArgv.findIndex((option) => option.endsWith("/hide_switches.cjs"));
process.execArgv.splice(0, last + 1);
