-- Put before the real script in the model test. Time stands still unless the test moves it, and
-- notices go to a list. Every other command is Redis's own.

local real = redis
local virtual_now = tonumber(real.call('GET', 'test:now'))
for _, key in ipairs(real.call('ZRANGEBYSCORE', 'test:expiries', '-inf', virtual_now)) do
  real.call('DEL', key)
  real.call('ZREM', 'test:expiries', key)
end

local function intercept(run)
  return function(command, key, value, ...)
    if command == 'TIME' then
      return { math.floor(virtual_now / 1000), virtual_now % 1000 * 1000 }
    elseif command == 'PUBLISH' then
      return run('RPUSH', 'test:notices', key .. '\n' .. value)
    elseif command == 'PEXPIRE' then
      return run('EXISTS', key) == 1 and run('ZADD', 'test:expiries', virtual_now + value, key)
    elseif command == 'PTTL' then
      local expiry = run('ZSCORE', 'test:expiries', key)
      return expiry and expiry - virtual_now or -1
    end
    local reply
    if value then
      reply = run(command, key, value, ...)
    else
      reply = run(command, key)
    end
    if run('EXISTS', key) == 0 then
      run('ZREM', 'test:expiries', key)
    end
    return reply
  end
end
local redis = { call = intercept(real.call), pcall = intercept(real.pcall) }
