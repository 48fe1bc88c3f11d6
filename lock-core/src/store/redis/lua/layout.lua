-- How holders are stored under a lock's key.
--
-- Exclusive: a hash of one field, owner -> 1, that expires with the hold.
-- Shared: owner -> its own expiry in server milliseconds, and two more fields. MODE is the access,
-- "r" or "p<permits>". No holder expires before SWEEP, so most operations need not look at all.
--
-- A state is { access = .., size = .., sweep = .. }; with size 0 if the lock is free, and with
-- foreign = <description> if the key holds something else.

local MODE, SWEEP = '~mode', '~sweep'
local OWNER = '/%d+/' .. string.rep('%x', 16) .. ':%d+%+?$'
local layout = {}

local function lengthen(key, millis)
  if call('PTTL', key) < millis then
    call('PEXPIRE', key, text(millis))
  end
end

-- Returns owner -> milliseconds left, for expired holders too.
function layout.holders(key, state)
  local holders, fields = {}, state.size > 0 and call('HGETALL', key) or {}
  for i = 1, #fields, 2 do
    if state.access == 'x' then
      holders[fields[i]] = call('PTTL', key)
    elseif fields[i] ~= MODE and fields[i] ~= SWEEP then
      holders[fields[i]] = (tonumber(fields[i + 1]) or 0) - now
    end
  end
  return holders
end

local function sweep(key, state)
  local first, last = math.huge, 0
  for owner, left in pairs(layout.holders(key, state)) do
    if left > 0 then
      first, last = math.min(first, left), math.max(last, left)
    else
      state.size = state.size - call('HDEL', key, owner)
    end
  end
  if state.size == 0 then
    call('DEL', key)
  else
    -- The floor keeps a crowd that expires one by one from costing a full pass each.
    state.sweep = now + math.max(first, math.floor(state.size / 100))
    call('HSET', key, SWEEP, text(state.sweep))
    call('PEXPIRE', key, text(last))
  end
end

function layout.read(key)
  local size = redis.pcall('HLEN', key)
  if size == 0 then
    return { size = 0 }
  elseif type(size) ~= 'number' then
    local kind = call('TYPE', key).ok
    return { size = 0, foreign = 'a ' .. kind }
  elseif size == 1 and string.find(call('HKEYS', key)[1], OWNER) then
    return { size = 1, access = 'x' }
  end
  local fields = call('HMGET', key, MODE, SWEEP)
  local state = { size = size - 2, access = fields[1], sweep = tonumber(fields[2]) }
  if not (state.access and state.sweep) then
    return { size = 0, foreign = 'a hash of other data' }
  elseif state.sweep <= now then
    sweep(key, state)
  end
  return state
end

function layout.admits(state, access)
  if state.size == 0 then
    return true
  end
  return access == state.access and (access == 'r' or state.size < (tonumber(string.sub(access, 2)) or 0))
end

function layout.add(key, state, owner, access, millis)
  if access == 'x' then
    call('HSET', key, owner, '1')
  else
    state.sweep = math.min(state.size > 0 and state.sweep or math.huge, now + millis)
    call('HSET', key, owner, text(now + millis), MODE, access, SWEEP, text(state.sweep))
  end
  lengthen(key, millis)
  state.access, state.size = access, state.size + 1
end

-- The owner's expiry if it shares the lock, 1 if it holds it alone, else nothing.
local function held(key, owner)
  local value = tonumber(redis.pcall('HGET', key, owner))
  return value and (value == 1 or value > now) and value
end

function layout.extend(key, owner, millis)
  local value = held(key, owner)
  if not value then
    return false
  end
  lengthen(key, millis)
  if value ~= 1 and value < now + millis then
    call('HSET', key, owner, text(now + millis))
  end
  return true
end

function layout.downgrade(key, owner)
  if held(key, owner) == 1 then
    layout.add(key, { size = 0 }, owner, 'r', call('PTTL', key))
  end
end

-- With `keep`, the name stays taken that long, under an owner that no request names.
function layout.remove(key, state, owner, keep)
  if state.size == 0 or not held(key, owner) then
    return false
  end
  state.size = state.size - call('HDEL', key, owner)
  if keep > 0 then
    layout.add(key, state, owner .. '+', state.access, keep)
  end
  -- Among a few holders it is cheap to bring the key's own expiry down to theirs.
  if state.access ~= 'x' and state.size <= 4 then
    sweep(key, state)
  end
  return true
end

-- How soon a holder may expire.
function layout.next_expiry(key, state)
  return state.access == 'x' and call('PTTL', key) or state.sweep - now
end
