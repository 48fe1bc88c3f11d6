-- The end of the script: runs the operations that batch.lua left over.

local specs = {}
local function spec_of(index)
  local words = ARGV[index <= frees and 2 or index <= plain and 4 or 5 + size + index - plain]
  if not specs[words] then
    local kind, access, flags, millis, attempt, count = string.match(words, SIX_WORDS)
    specs[words] = { kind = kind, access = access, flags = flags, millis = millis, attempt = attempt, count = count }
  end
  return specs[words]
end

for index = plain + 1, size do
  rest[#rest + 1] = index
end

local reply = { 0 }
for _, index in ipairs(rest) do
  local spec = spec_of(index)
  local ran, outcome = pcall(operations[spec.kind], KEYS[index], KEYS[size + index], ARGV[5 + index], spec)
  if not ran then
    -- Redis 6 raises a table, and later versions a string.
    outcome = 'error ' .. tostring(type(outcome) == 'table' and outcome.err or outcome)
  end
  if outcome then
    reply[#reply + 1] = index .. ' ' .. outcome
  end
end
reply[1] = batch_token
return reply
