-- The operations in full. Each returns nothing for plain success, else its outcome.
-- Any of them may be a resent copy, or arrive long after its sender gave up.

local SEAL_LIFE = 5000
local operations = {}

local function has(spec, flag)
  return string.find(spec.flags, flag, 1, true)
end

-- A user without channel rights is refused; its waiters find out at their next refresh.
local function notify(owner, key, what, details)
  local client, number = string.match(owner, '/(%x+):(%d+)$')
  if client then
    local channel = string.match(counter, '^.*~~') .. 'client:' .. client
    redis.pcall('PUBLISH', channel, table.concat({ what, number, details, key }, ' '))
  end
end

local function seal(owner)
  call('ZREMRANGEBYSCORE', sealed, '-inf', text(now))
  call('ZADD', sealed, text(now + SEAL_LIFE), owner)
  call('PEXPIRE', sealed, SEAL_LIFE)
end

local function is_sealed(owner)
  return (tonumber(call('ZSCORE', sealed, owner)) or 0) > now
end

-- Grants the lock down the queue while there is room. Returns who is then at the head, if anyone,
-- and whether `asker` was granted. Anyone else's grant is provisional: it expires when the entry
-- would have, and its notice says how long it lasts from that entry's last refresh.
local function promote(key, line, state, asker)
  local granted = false
  local head = queue.after(line, '')
  while head do
    local entry = queue.entry(line, head)
    if entry.expiry > now then
      if not layout.admits(state, entry.access) then
        break
      end
      local fence = token()
      if head == asker then
        layout.add(key, state, head, entry.access, entry.millis)
        granted = true
      elseif has(entry, 'w') then
        notify(head, key, 'freed', '0 0 0')
        state.woke = true
      else
        local millis = math.min(entry.millis, entry.expiry - now)
        local valid = now + millis - (entry.expiry - ENTRY_LIFE)
        layout.add(key, state, head, entry.access, millis)
        notify(head, key, 'granted', entry.attempt .. ' ' .. text(fence) .. ' ' .. text(math.max(valid, 0)))
      end
    end
    queue.remove(line, head)
    head = queue.after(line, '')
  end
  return head, granted
end

-- Flags: q, join the queue; w, but only to be told when the lock is free; c, the owner may be
-- created; s, seal it against late claims.
function operations.claim(key, line, owner, spec)
  local millis, state = tonumber(spec.millis), layout.read(key)
  if state.foreign then
    queue.remove(line, owner)
    return 'foreign ' .. state.foreign
  end
  local may_create = has(spec, 'c') and not is_sealed(owner)
  if has(spec, 's') then
    seal(owner)
  end
  if state.size > 0 and layout.extend(key, owner, millis) then
    token()
    return
  end
  local entry = queue.entry(line, owner)
  if not (entry or may_create) then
    return 'gone'
  end
  local wanted, in_use = string.match(spec.access, '^p(%d+)'), state.size > 0 and string.match(state.access, '^p(%d+)')
  if wanted and in_use and wanted ~= in_use then
    queue.remove(line, owner)
    return 'permits ' .. wanted .. ' ' .. in_use
  end

  if entry then
    queue.put(line, owner, spec, entry)
  end
  local head, granted = promote(key, line, state, owner)
  if granted then
    return
  elseif not head and layout.admits(state, spec.access) then
    token()
    layout.add(key, state, owner, spec.access, millis)
    return
  elseif not entry then
    if not has(spec, 'q') then
      return 'busy'
    end
    queue.put(line, owner, spec)
  end
  -- Everyone would poll a short lease at once, so only the head hears of those.
  local expiry = state.size > 0 and layout.next_expiry(key, state) or -1
  local tell = expiry >= 0 and (expiry > 250 or not head or head == owner)
  return tell and 'queued ' .. text(expiry) or 'queued'
end

-- Flags: d, turn a write hold into a read hold.
function operations.extend(key, line, owner, spec)
  if not layout.extend(key, owner, tonumber(spec.millis)) then
    return 'gone'
  end
  if has(spec, 'd') then
    layout.downgrade(key, owner)
    promote(key, line, layout.read(key))
  end
end

-- Ends a hold or a wait. Flags: s, seal the owner against late claims.
function operations.release(key, line, owner, spec)
  local state = layout.read(key)
  local was_held = layout.remove(key, state, owner, tonumber(spec.millis))
  if not was_held then
    queue.remove(line, owner)
  end
  if has(spec, 's') then
    seal(owner)
  end
  if not state.foreign then
    promote(key, line, state)
  end
  return not was_held and 'gone' or state.woke and 'woke' or nil
end

-- The spec's millis is a token that another server gave this owner.
function operations.fence(key, _, owner, spec)
  if not layout.extend(key, owner, 0) then
    return 'gone'
  elseif token() < tonumber(spec.millis) then
    batch_token = spec.millis + 1
    call('SET', counter, text(batch_token))
  end
end

function operations.force(key, line)
  local state = layout.read(key)
  if state.foreign then
    return 'foreign ' .. state.foreign
  end
  local holders = layout.holders(key, state)
  call('DEL', key)
  for owner in pairs(holders) do
    notify(owner, key, 'forced', '0 0 0')
  end
  promote(key, line, { size = 0 })
  return state.size == 0 and 'gone' or nil
end

-- "info <access> <waiters>", then a line of "<millis left> <owner>" per holder.
function operations.inspect(key, line, asker)
  local state = layout.read(key)
  if state.foreign then
    return 'foreign ' .. state.foreign
  end
  local own, waiters = string.match(asker, '^.*:'), 0
  local owner = queue.after(line, '')
  while owner do
    local entry = queue.entry(line, owner)
    if entry.expiry > now and string.sub(owner, 1, #own) ~= own then
      waiters = waiters + entry.waiters
    end
    owner = queue.after(line, owner)
  end
  local lines = { 'info ' .. (state.size > 0 and state.access or '-') .. ' ' .. text(waiters) }
  for holder, left in pairs(layout.holders(key, state)) do
    if left > 0 or state.access == 'x' then
      lines[#lines + 1] = text(left) .. ' ' .. holder
    end
  end
  return table.concat(lines, '\n')
end

-- The key lists when each of the latest admissions stops counting, in server microseconds.
-- The spec's millis is the window, and its attempt the longest wait; both are in microseconds.
function operations.throttle(key, _, _, spec)
  local at, limiting = micros(), call('LLEN', key) - spec.count
  if limiting >= 0 then
    at = math.max(at, tonumber(call('LINDEX', key, limiting)))
    if at - micros() > tonumber(spec.attempt) then
      return 'limited ' .. text(at - micros())
    end
    call('LTRIM', key, limiting + 1, -1)
  end
  call('RPUSH', key, text(at + spec.millis))
  lengthen(key, math.ceil((at + spec.millis - micros()) / 1000) + 1)
  return 'admitted ' .. text(at - micros())
end
