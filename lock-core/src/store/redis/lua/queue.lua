-- The waiters of one name, first in, first out, as a doubly linked list in one hash.
--
-- <owner> -> "<expiry> <access> <millis> <attempt> <waiters> <flags>", from its latest claim.
-- ">owner" and "<owner" name the next and the previous entry.
-- The empty owner closes the ring, so ">" is the head and "<" the tail.

local ENTRY_LIFE = 3000
local queue = {}

function queue.entry(key, owner)
  local packed = call('HGET', key, owner)
  if packed then
    local expiry, access, millis, attempt, waiters, flags = string.match(packed, SIX_WORDS)
    expiry, millis = tonumber(expiry), tonumber(millis)
    return { expiry = expiry, access = access, millis = millis, attempt = attempt, waiters = waiters, flags = flags }
  end
end

function queue.after(key, owner)
  local next_owner = call('HGET', key, '>' .. owner)
  return next_owner ~= '' and next_owner
end

-- Adds the owner at the tail, or refreshes its `earlier` entry in place.
function queue.put(key, owner, spec, earlier)
  local attempt = earlier and tonumber(earlier.attempt) > tonumber(spec.attempt) and earlier.attempt or spec.attempt
  local packed = table.concat({ text(now + ENTRY_LIFE), spec.access, spec.millis, attempt, spec.count, spec.flags }, ' ')
  if earlier then
    call('HSET', key, owner, packed)
  else
    local tail = call('HGET', key, '<') or ''
    call('HSET', key, owner, packed, '>' .. tail, owner, '<' .. owner, tail, '>' .. owner, '', '<', owner)
  end
  call('PEXPIRE', key, ENTRY_LIFE)
end

function queue.remove(key, owner)
  local links = call('HMGET', key, '<' .. owner, '>' .. owner)
  local before, after = links[1], links[2]
  if before == '' and after == '' then
    call('DEL', key)
  elseif before then
    call('HDEL', key, owner, '<' .. owner, '>' .. owner)
    call('HSET', key, '>' .. before, after, '<' .. after, before)
  end
end
