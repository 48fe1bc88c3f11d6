-- Redisson's layout, laid over layout.lua and operations.lua. CLUSTER is set just before this file.
--
-- Its read-write lock is a hash of `mode`, "read" or "write", and owner -> count. Each read hold
-- also has a timer: a key of its own that expires with the hold. Its other locks are a hash of one
-- owner and no `mode`. Those yield to any key, but the read-write lock only to a `mode`, so every
-- hold made here has one. Semaphores stay as in layout.lua.
--
-- Java's waiters have no place in the queue. They listen on a channel, and try when told to.

-- How long a released lock is left to Java's waiters.
local JAVA_TURN = 20
-- Nothing says when a Java waiter gives up, so the first reader behind it asks this often.
local HELD_BACK_RETRY = 50
-- Up to this many readers, one that leaves brings the key's expiry down to the others'.
local FEW_READERS = 16

local UUID = '^%x+%-%x+%-%x+%-%x+%-%x+'

local function copy(functions)
  local copied = {}
  for name, body in pairs(functions) do
    copied[name] = body
  end
  return copied
end
local native, native_operations = copy(layout), copy(operations)

local function tagged(key)
  return string.find(key, '{', 1, true) and key or '{' .. key .. '}'
end

local function is_java(owner)
  return string.find(owner, UUID .. ':%-?%d+$') or string.find(owner, UUID .. ':%-?%d+:write$')
end

-- Stray braces put the timer in another slot. Java cannot use such a name on a cluster.
local function timer(key, owner, hold)
  if not CLUSTER or string.find(key, '^[^{]*{[^}]+}') or not string.find(key, '[{}]') then
    return tagged(key) .. ':' .. owner .. ':rwlock_timeout:' .. (hold or 1)
  end
end

-- Without its timer, a reader is erased when a Java reader leaves.
local function lengthen_timer(key, owner, millis)
  local name = timer(key, owner)
  if name and call('PTTL', name) < millis then
    call('SET', name, '1', 'PX', text(millis))
  end
end

local function drop_timer(key, owner)
  local name = timer(key, owner)
  if name then
    call('DEL', name)
  end
end

-- Redisson can let a live reader's timer run out, so only the key's expiry proves one of its dead.
local function reader_left(key, owner, holds)
  local left = 0
  for hold = 1, timer(key, owner) and tonumber(holds) or 0 do
    left = math.max(left, call('PTTL', timer(key, owner, hold)))
  end
  if left == 0 and (is_java(owner) or not timer(key, owner)) then
    return call('PTTL', key)
  end
  return left
end

-- The channels of plain locks, of read-write locks, and of the fair lock's first waiter if any.
local function channels(key)
  local plain = 'redisson_lock__channel:' .. tagged(key)
  local fair = redis.pcall('LINDEX', 'redisson_lock_queue:' .. tagged(key), 0)
  return plain, 'redisson_rwlock:' .. tagged(key), type(fair) == 'string' and plain .. ':' .. fair or nil
end

-- Rust clients listen on the first two channels too, and on a twin that tells them from Java's.
local function java_listeners(key, count_command)
  local plain, read_write, fair = channels(key)
  local twin = 'redisson_lock__rust:' .. tagged(key)
  local counts = redis.pcall('PUBSUB', count_command, twin, plain, read_write, fair or twin)
  if counts.err then
    return 0
  end
  return math.max(counts[4] - counts[2], 0) + math.max(counts[6] - counts[2], 0) + (fair and counts[8] or 0)
end

local function java_waiters(key)
  return java_listeners(key, 'NUMSUB') + (CLUSTER and java_listeners(key, 'SHARDNUMSUB') or 0)
end

-- "0" wakes one waiter in each Java client. "1" wakes all that sleep, and so misses one whose
-- refusal is still on its way, which would then sleep for the whole lease. A "0" waits for it.
local function announce(key, command)
  local plain, read_write, fair = channels(key)
  local sent = redis.pcall(command, plain, '0')
  redis.pcall(command, read_write, '1')
  redis.pcall(command, read_write, '0')
  if fair then
    redis.pcall(command, fair, '0')
  end
  return type(sent) == 'number'
end

-- A cluster sends a classic message to all its nodes, so that is kept for those who need it.
local function wake(key)
  if not (CLUSTER and announce(key, 'SPUBLISH')) or java_listeners(key, 'NUMSUB') > 0 then
    announce(key, 'PUBLISH')
  end
end

-- Exists during Java's turn. It is named after a helper key so as to be in the batch's slot.
local function turn_marker(key)
  return sealed .. ':java:' .. key
end

-- Whether the hash has owners and nothing else. The first page of a large one stands for the rest.
local function has_only_owners(key)
  local cursor, owners = '0', 0
  repeat
    local page = call('HSCAN', key, cursor)
    for i = 1, #page[2], 2 do
      local field, count = page[2][i], page[2][i + 1]
      if field ~= 'mode' then
        if not (string.find(count, '^%d+$') and (is_java(field) or string.find(field, OWNER))) then
          return false
        end
        owners = owners + 1
      end
    end
    cursor = page[1]
  until owners > 0 or cursor == '0'
  return owners > 0
end

local ACCESS_OF_MODE = { read = 'r', write = 'x' }

-- A state has two more fields: `has_mode`, and `give_way`, how long to let Java go first.
function layout.read(key)
  local state = native.read(key)
  if state.foreign and call('TYPE', key).ok == 'hash' then
    local size, access = call('HLEN', key), ACCESS_OF_MODE[call('HGET', key, 'mode')]
    if access and has_only_owners(key) then
      state = { size = size - 1, access = access, has_mode = true }
    elseif size == 1 and call('PTTL', key) >= 0 and has_only_owners(key) then
      state = { size = 1, access = 'x' }
    end
  end
  if state.size == 0 and not state.foreign then
    local turn = call('PTTL', turn_marker(key))
    state.give_way = turn > 0 and java_waiters(key) > 0 and turn or nil
  elseif state.access == 'r' and java_waiters(key) > 0 then
    state.give_way = HELD_BACK_RETRY
  end
  return state
end

function layout.holders(key, state)
  if not state.has_mode then
    return native.holders(key, state)
  end
  local holders, fields = {}, call('HGETALL', key)
  for i = 1, #fields, 2 do
    if fields[i] ~= 'mode' then
      holders[fields[i]] = state.access == 'r' and reader_left(key, fields[i], fields[i + 1]) or call('PTTL', key)
    end
  end
  return holders
end

function layout.admits(state, access)
  return not state.give_way and native.admits(state, access)
end

function layout.add(key, state, owner, access, millis)
  if access ~= 'x' and access ~= 'r' then
    return native.add(key, state, owner, access, millis)
  elseif access == 'r' then
    lengthen_timer(key, owner, millis)
  end
  call('HSET', key, 'mode', access == 'r' and 'read' or 'write', owner, '1')
  lengthen(key, millis)
  state.access, state.size, state.has_mode = access, state.size + 1, true
end

function layout.extend(key, owner, millis)
  local fields = redis.pcall('HMGET', key, 'mode', owner)
  if not (fields[1] and fields[2]) then
    return native.extend(key, owner, millis)
  end
  lengthen(key, millis)
  if fields[1] == 'read' and millis > 0 then
    -- Only a batch of renewals runs while its slot migrates, when the timer may be on the other node.
    if CLUSTER and not sealed and timer(key, owner) and call('EXISTS', timer(key, owner)) == 0 then
      error("the reader's timer is missing", 0)
    end
    lengthen_timer(key, owner, millis)
  end
  return true
end

function layout.downgrade(key, owner)
  if call('HGET', key, 'mode') == 'write' then
    layout.add(key, { size = 0 }, owner, 'r', math.max(call('PTTL', key), 1))
    wake(key)
  end
end

-- Erases dead readers: among many, only up to the first that lives.
local function sweep_readers(key, state)
  local fields, longest = call('HGETALL', key), 0
  for i = 1, #fields, 2 do
    if fields[i] ~= 'mode' then
      local left = reader_left(key, fields[i], fields[i + 1])
      if left == 0 then
        state.size = state.size - call('HDEL', key, fields[i])
      elseif state.size > FEW_READERS then
        return
      end
      longest = math.max(longest, left)
    end
  end
  if longest > 0 then
    call('PEXPIRE', key, text(longest))
  end
end

function layout.remove(key, state, owner, keep)
  if not state.has_mode then
    return native.remove(key, state, owner, keep)
  elseif call('HDEL', key, owner) == 0 then
    return false
  end
  state.size = state.size - 1
  if state.access == 'r' then
    sweep_readers(key, state)
  end
  if state.size == 0 then
    call('DEL', key)
  end
  if keep > 0 then
    layout.add(key, state, owner .. '+', state.access, keep)
    -- Java's waiters sleep until the expiry that they last saw.
    wake(key)
  elseif state.size == 0 then
    state.give_way = java_waiters(key) > 0 and JAVA_TURN or nil
    if state.give_way then
      call('SET', turn_marker(key), '1', 'PX', JAVA_TURN)
    end
  end
  return true
end

function layout.next_expiry(key, state)
  return state.give_way or state.has_mode and call('PTTL', key) or native.next_expiry(key, state)
end

function operations.claim(key, line, owner, spec)
  local outcome = native_operations.claim(key, line, owner, spec)
  local turn = outcome == 'queued' and call('EXISTS', key) == 0 and call('PTTL', turn_marker(key))
  return turn and turn >= 0 and 'queued ' .. text(turn) or outcome
end

-- A lock that has gone straight to a Rust waiter is not announced, which would only draw claims.
function operations.release(key, line, owner, spec)
  local outcome = native_operations.release(key, line, owner, spec)
  if spec.access == 'r' then
    drop_timer(key, owner)
  end
  if call('EXISTS', key) == 0 then
    wake(key)
  end
  return outcome
end

function operations.force(key, line)
  local outcome = native_operations.force(key, line)
  if not outcome then
    wake(key)
  end
  return outcome
end

-- A Java client counts as one waiter, however many of its threads wait.
function operations.inspect(key, line, asker)
  local outcome = native_operations.inspect(key, line, asker)
  return (string.gsub(outcome, '^(info %S+ )(%d+)', function(start, waiters)
    return start .. text(waiters + java_waiters(key))
  end))
end

