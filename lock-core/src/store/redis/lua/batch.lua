-- One script runs a batch of operations. This file is its start: it finishes the uncontended
-- ones, and is kept lean for them. Only if any are left does Redis go on to the other files.
--
-- A batch is "frees", then "takes", then all others. A free is the plain release of an exclusive
-- lock. A take is a first claim of one; the takes have one spec, and a key each.
--
-- KEYS: per operation its key; then per operation its queue; then the sealed owners and the token
--       counter. A batch of renewals has only the first group, so that it still runs while its
--       slot migrates.
-- ARGV: the number of frees and their spec; the number of takes, their spec and its millis; per
--       operation its owner; then per other operation its spec.
-- A spec is "<kind> <access> <flags> <millis> <attempt> <count>".
--
-- The reply is the batch's token. If any outcome is not plain success, it is a list of that token
-- and an "<index> <outcome> <details>" for each of those.

local call, try, KEYS, ARGV = redis.call, redis.pcall, KEYS, ARGV
local frees = ARGV[1] + 0
local plain = frees + ARGV[3]
local size = (#ARGV - 5 + plain) / 2
local sealed, counter = KEYS[2 * size + 1], KEYS[2 * size + 2]

local clock, batch_token = nil, 0
local function micros()
  if not clock then
    local time = call('TIME')
    clock = time[1] * 1000000 + time[2]
  end
  return clock
end

-- One token serves the batch: no name can have two holders that both act within it.
local function token()
  if batch_token == 0 then
    local next_token = micros()
    local last = tonumber(call('SET', counter, string.format('%.0f', next_token), 'GET'))
    if last and last >= next_token then
      next_token = last + 1
      call('SET', counter, string.format('%.0f', next_token))
    end
    batch_token = next_token
  end
  return batch_token
end

local function take(key, owner)
  token()
  call('HSET', key, owner, '1')
  call('PEXPIRE', key, ARGV[5])
end

-- One EXISTS usually shows that nobody else is around. Whatever fails here is left to the full
-- operation, which says why.
local all_clear = plain == size and try('EXISTS', unpack(KEYS, frees + 1, 2 * size + 1)) == 0
local rest, is_left = {}, {}
for index = 1, frees do
  local is_alone = all_clear or try('EXISTS', KEYS[size + index]) == 0
  if not (is_alone and try('HDEL', KEYS[index], ARGV[5 + index]) == 1) then
    rest[#rest + 1], is_left[KEYS[index]] = index, true
  end
end
for index = frees + 1, plain do
  local key = KEYS[index]
  local is_alone = not is_left[key] and (all_clear or try('EXISTS', key, KEYS[size + index], sealed) == 0)
  if not (is_alone and pcall(take, key, ARGV[5 + index])) then
    rest[#rest + 1] = index
  end
end
if plain == size and #rest == 0 then
  return batch_token
end

local SIX_WORDS = '(%S+) (%S+) (%S+) (%S+) (%S+) (%S+)'
local now = math.floor(micros() / 1000)

local function text(number)
  return string.format('%.0f', number)
end
