// jitscope has node load this after the switches that it adds. It takes them out of `process.execArgv`,
// which programs pass on to workers, where V8's options are refused.
const isThis = (option) => option.endsWith("/node_modules/jitscope.cjs");
process.execArgv.splice(0, process.execArgv.map(isThis).lastIndexOf(true) + 1);
delete require.cache[__filename];
