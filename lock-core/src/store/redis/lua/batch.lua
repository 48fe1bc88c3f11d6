-- One script runs a batch of operations. This file is its start: it reads the batch and finishes
-- the uncontended operations. Only if any are left does Redis go on to the other files.
--
-- ARGV: the prefix of clients' channels; then per operation a spec and an owner.
-- KEYS: per operation its key; then per operation its queue; then the token counter and the
--       sealed owners. A batch of renewals has only the first group, so that it still runs while
--       its slot migrates.
-- A spec is "<kind> <access> <flags> <millis> <attempt> <count>".
--
-- The reply is the batch's token, then "<index> <outcome> <details>" for each operation whose
-- outcome is not plain success.

local call = redis.call
local size = (#ARGV - 1) / 2
local counter, sealed = KEYS[2 * size + 1], KEYS[2 * size + 2]
local reply = { 0 }

local function report(index, outcome)
  reply[#reply + 1] = index .. ' ' .. outcome
end

-- Redis 6 raises a table, and later versions a string.
local function report_error(index, problem)
  report(index, 'error ' .. tostring(type(problem) == 'table' and problem.err or problem))
end

local clock
local function micros()
  if not clock then
    local time = call('TIME')
    clock = time[1] * 1000000 + time[2]
  end
  return clock
end

-- One token serves the batch: no name can have two holders that both act within it.
local function token()
  if reply[1] == 0 then
    local next_token = micros()
    local last = tonumber(call('SET', counter, string.format('%.0f', next_token), 'GET'))
    if last and last >= next_token then
      next_token = last + 1
      call('SET', counter, string.format('%.0f', next_token))
    end
    reply[1] = next_token
  end
  return reply[1]
end

local SIX_WORDS = '(%S+) (%S+) (%S+) (%S+) (%S+) (%S+)'
local specs = {}
local function spec_of(index)
  local text = ARGV[2 * index]
  local spec = specs[text]
  if not spec then
    local kind, access, flags, millis, attempt, count = string.match(text, SIX_WORDS)
    spec = { kind = kind, access = access, flags = flags, millis = millis, attempt = attempt, count = count }
    specs[text] = spec
  end
  return spec
end

-- The client names two kinds that are plain if nobody else is around: "take", a first claim of
-- an exclusive lock, and "free", its release. One EXISTS usually settles that for the batch.
local probe, probed = { sealed }, 1
for index = 1, size do
  local kind = spec_of(index).kind
  if kind == 'take' then
    probe[probed + 1], probe[probed + 2], probed = KEYS[size + index], KEYS[index], probed + 2
  elseif kind == 'free' then
    probe[probed + 1], probed = KEYS[size + index], probed + 1
  end
end
local all_clear = probed > 1 and call('EXISTS', unpack(probe)) == 0

local rest, touched = {}, {}
local function finish_if_plain(index, spec, key)
  if touched[key] then
    return false
  elseif spec.kind == 'take' and (all_clear or call('EXISTS', key, KEYS[size + index], sealed) == 0) then
    touched[key] = true
    token()
    call('HSET', key, ARGV[2 * index + 1], '1')
    call('PEXPIRE', key, spec.millis)
    return true
  elseif spec.kind == 'free' and (all_clear or call('EXISTS', KEYS[size + index]) == 0) then
    return redis.pcall('HDEL', key, ARGV[2 * index + 1]) == 1
  end
  return false
end

for index = 1, size do
  local key = KEYS[index]
  local ran, finished = pcall(finish_if_plain, index, specs[ARGV[2 * index]], key)
  if not ran then
    report_error(index, finished)
  elseif not finished then
    touched[key], rest[#rest + 1] = true, index
  end
end
if #rest == 0 then
  return reply
end

local now = math.floor(micros() / 1000)

local function text(number)
  return string.format('%.0f', number)
end
