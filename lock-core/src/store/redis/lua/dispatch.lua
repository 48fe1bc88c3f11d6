-- The end of the script: runs the operations that batch.lua left over.

for _, index in ipairs(rest) do
  local spec = spec_of(index)
  local ran, outcome = pcall(operations[spec.kind], KEYS[index], KEYS[size + index], ARGV[2 * index + 1], spec)
  if not ran then
    report_error(index, outcome)
  elseif outcome then
    report(index, outcome)
  end
end
return reply
