"""The Lua scripts. Every write that must be atomic or fenced is one of these.

A position is a journal entry's stream id, "NUMBER-TOKEN". Numbers count up by one and tokens are random, so two
histories that reach the same number still have different positions.
"""

_IN_HISTORY = """
local function in_history(position)
  return position == redis.call('HGET', KEYS[1], 'last')
    or position == redis.call('HGET', KEYS[1], 'trimmed')
    or #redis.call('XRANGE', KEYS[2], position, position) == 1
end
"""

# KEYS: head. ARGV: field, value, field, value...
CREATE = """#!lua
if redis.call('EXISTS', KEYS[1]) == 0 then redis.call('HSET', KEYS[1], unpack(ARGV)) end
"""

# KEYS: head, journal, a hash. ARGV: token, body, basis or "", then (field, expected value or "", new value)...
APPEND = f"""#!lua
{_IN_HISTORY}
local last = redis.call('HGET', KEYS[1], 'last')
if not last or (ARGV[3] ~= '' and not in_history(ARGV[3])) then return false end
for k = 4, #ARGV, 3 do
  if (redis.call('HGET', KEYS[3], ARGV[k]) or '') ~= ARGV[k + 1] then return false end
end
local position = string.format('%d-%s', tonumber(string.match(last, '^%d+')) + 1, ARGV[1])
redis.call('XADD', KEYS[2], position, 'after', last, 'body', ARGV[2])
redis.call('HSET', KEYS[1], 'last', position)
for k = 4, #ARGV, 3 do redis.call('HSET', KEYS[3], ARGV[k], ARGV[k + 2]) end
return position
"""

# KEYS: head, journal, the staged list, then the hashes that it writes to.
# ARGV: the fold that this one builds on, its own position, the staged length, then more fields of the head.
# The list holds (place in KEYS, field, value)...; a negative place deletes the field.
COMMIT_FOLD = f"""#!lua flags=allow-oom
{_IN_HISTORY}
if redis.call('HGET', KEYS[1], 'folded') ~= ARGV[1] or not in_history(ARGV[2])
    or redis.call('LLEN', KEYS[3]) ~= tonumber(ARGV[3]) then
  redis.call('UNLINK', KEYS[3])
  return 0
end
while true do
  local writes = redis.call('LPOP', KEYS[3], 300)
  if not writes then break end
  for k = 1, #writes, 3 do
    local place = tonumber(writes[k])
    if place > 0 then
      redis.call('HSET', KEYS[place], writes[k + 1], writes[k + 2])
    else
      redis.call('HDEL', KEYS[-place], writes[k + 1])
    end
  end
end
redis.call('HSET', KEYS[1], 'folded', ARGV[2], unpack(ARGV, 4))
return 1
"""

# KEYS: head, journal. ARGV: the folded position.
# XTRIM only flags the entries of a partly used node, which would keep erased ids. So the stream is written anew.
TRIM = """#!lua flags=allow-oom
if redis.call('HGET', KEYS[1], 'folded') ~= ARGV[1] then return end
local rest = redis.call('XRANGE', KEYS[2], '(' .. ARGV[1], '+')
redis.call('UNLINK', KEYS[2])
for _, entry in ipairs(rest) do redis.call('XADD', KEYS[2], entry[1], unpack(entry[2])) end
redis.call('HSET', KEYS[1], 'trimmed', ARGV[1])
"""

# KEYS: workers, lease. ARGV: a worker's id, the number of the entry that it has applied, time to live in ms, 1 to bid.
# With an empty id it only looks. Returns the lease's holder and (id, number)... of the live workers.
HEARTBEAT = """#!lua flags=allow-oom
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
if ARGV[1] ~= '' then
  redis.call('HSET', KEYS[1], ARGV[1], string.format('%s %d', ARGV[2], now + ARGV[3]))
end
if ARGV[4] == '1' and (redis.call('GET', KEYS[2]) or ARGV[1]) == ARGV[1] then
  redis.call('SET', KEYS[2], ARGV[1], 'PX', ARGV[3])
end
local result = {redis.call('GET', KEYS[2]) or ''}
local workers = redis.call('HGETALL', KEYS[1])
for k = 1, #workers, 2 do
  local number, expiry = string.match(workers[k + 1], '(%d+) (%d+)')
  if tonumber(expiry) < now then
    redis.call('HDEL', KEYS[1], workers[k])
  else
    table.insert(result, workers[k])
    table.insert(result, number)
  end
end
return result
"""

# KEYS: workers, lease. ARGV: a worker's id.
LEAVE = """#!lua flags=allow-oom
redis.call('HDEL', KEYS[1], ARGV[1])
if redis.call('GET', KEYS[2]) == ARGV[1] then redis.call('DEL', KEYS[2]) end
"""

# KEYS: reading. ARGV: time to live in ms. A script, because a worker must be able to start on a full Redis.
HOLD = """#!lua flags=allow-oom
redis.call('SET', KEYS[1], '', 'PX', ARGV[1])
"""
