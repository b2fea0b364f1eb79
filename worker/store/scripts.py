"""The Lua scripts. Every write that must be atomic or fenced is one of these.

A position is a journal entry's stream id, "NUMBER-TOKEN". Numbers count up by one and tokens are random, so two
histories that reach the same number still have different positions.
"""

from worker.store.head import NEWEST_FORMAT

# These functions expect the head as KEYS[1] and the journal as KEYS[2].
_JOURNAL = f"""
local function format_is_from(lowest)
  local format = tonumber(redis.call('HGET', KEYS[1], 'format'))
  return format and lowest <= format and format <= {NEWEST_FORMAT}
end
local function in_history(position)
  return position == redis.call('HGET', KEYS[1], 'last')
    or position == redis.call('HGET', KEYS[1], 'trimmed')
    or #redis.call('XRANGE', KEYS[2], position, position) == 1
end
local function add_entry(token, link, ...)
  local last = redis.call('HGET', KEYS[1], 'last')
  local position = string.format('%d-%s', tonumber(string.match(last, '^%d+')) + 1, token)
  redis.call('XADD', KEYS[2], position, link, last, ...)
  redis.call('HSET', KEYS[1], 'last', position)
  return position
end
"""

# A heartbeat is "ENTRY EXPIRY FORMAT". A worker that reads only format 1 writes and reads the first two alone.
_HEARTBEATS = """
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local function live_workers(key)
  local beats, live, common_format = redis.call('HGETALL', key), {}, nil
  for k = 1, #beats, 2 do
    local applied, expiry, format = string.match(beats[k + 1], '(%d+) (%d+) ?(%d*)')
    if not expiry or tonumber(expiry) < now then
      redis.call('HDEL', key, beats[k])
    else
      table.insert(live, beats[k])
      table.insert(live, applied)
      common_format = math.min(common_format or math.huge, tonumber(format) or 1)
    end
  end
  return live, common_format or 1
end
"""

# One step reads about this much at most, beyond its last value.
_STEP_BYTES = 1 << 20

# KEYS: a part's state, then other keys of that part. `key_of` gives the key of a name.
_PART = """
local state = redis.call('GET', KEYS[1]) or ''
local prefix = string.match(KEYS[1], '^.*:')
local function key_of(name) return prefix .. name end
"""

# ARGV: the state that is expected, the new one, and perhaps a chunk that `worker.store.parts.Chunk` has packed.
_PART_CHANGE = f"""{_PART}
if state ~= ARGV[1] then return 0 end
redis.call('SET', KEYS[1], ARGV[2])
local function put(key, fields, values)
  local set, deleted = {{}}, {{}}
  for k = 1, #fields do
    if values[k] == '' then
      deleted[#deleted + 1] = fields[k]
    else
      local n = #set
      set[n + 1], set[n + 2] = fields[k], values[k]
    end
  end
  if #set > 0 then redis.call('HSET', key, unpack(set)) end
  if #deleted > 0 then redis.call('HDEL', key, unpack(deleted)) end
end
"""

# KEYS: head. ARGV: field, value, field, value...
CREATE = """#!lua
if redis.call('EXISTS', KEYS[1]) == 0 then redis.call('HSET', KEYS[1], unpack(ARGV)) end
"""

# KEYS: head, journal, a hash. ARGV: token, body, its checksum, the format that it needs, basis or "",
# then (field, expected value or "", new value)...
APPEND = f"""#!lua
{_JOURNAL}
local token, body, checksum, format, basis = unpack(ARGV, 1, 5)
if not format_is_from(tonumber(format)) or (basis ~= '' and not in_history(basis)) then return false end
for k = 6, #ARGV, 3 do
  if (redis.call('HGET', KEYS[3], ARGV[k]) or '') ~= ARGV[k + 1] then return false end
end
local position = add_entry(token, 'after', 'body', body, 'crc32', checksum)
for k = 6, #ARGV, 3 do
  if ARGV[k + 1] ~= ARGV[k + 2] then redis.call('HSET', KEYS[3], ARGV[k], ARGV[k + 2]) end
end
return position
"""

# KEYS: head, journal, workers. ARGV: token, the body of an empty entry.
# The entry is a barrier. It names its predecessor in `follows` and leaves `after` empty, so a worker that reads only
# format 1 finds a break in the journal: it applies nothing beyond, reads the head again and stops. Two fields of
# the head get new names, which fences a compaction that such a worker has in hand.
RAISE_FORMAT = f"""#!lua
{_JOURNAL}{_HEARTBEATS}
local _, common_format = live_workers(KEYS[3])
if common_format < {NEWEST_FORMAT} or not format_is_from(1) or format_is_from({NEWEST_FORMAT}) then return false end
local position = add_entry(ARGV[1], 'follows', 'after', '', 'body', ARGV[2], 'format', {NEWEST_FORMAT})
for old, new in pairs({{folded = 'compacted', folded_offsets = 'compacted_offsets'}}) do
  local value = redis.call('HGET', KEYS[1], old)
  if value then redis.call('HSET', KEYS[1], new, value) end
  redis.call('HDEL', KEYS[1], old)
end
redis.call('HSET', KEYS[1], 'format', {NEWEST_FORMAT})
return position
"""

# KEYS: head, journal. ARGV: the claim, the generation and the compaction that it builds on, the position to reflect.
CLAIM = f"""#!lua flags=allow-oom
{_JOURNAL}
local claim, generation, compacted, position = unpack(ARGV)
if not format_is_from({NEWEST_FORMAT}) or (redis.call('HGET', KEYS[1], 'generation') or '0') ~= generation
    or redis.call('HGET', KEYS[1], 'compacted') ~= compacted
    or (position ~= compacted and not in_history(position)) then
  return 0
end
redis.call('HSET', KEYS[1], 'claim', claim)
return 1
"""

# KEYS: head, journal. ARGV: the claim, the position that the records now reflect, then fields of the head.
COMMIT = f"""#!lua flags=allow-oom
{_JOURNAL}
if redis.call('HGET', KEYS[1], 'claim') ~= ARGV[1] or not in_history(ARGV[2]) then return 0 end
redis.call('HSET', KEYS[1], 'claim', '', unpack(ARGV, 3))
return 1
"""

# KEYS: head, journal, offsets, the stream that is to be the journal. ARGV: the claim, the last position or "" for any,
# the number of offsets, (field, offset)..., then the fields of the head.
NEW_HISTORY = """#!lua flags=allow-oom
local claim, last, n_offsets = unpack(ARGV, 1, 3)
if redis.call('HGET', KEYS[1], 'claim') ~= claim or (last ~= '' and redis.call('HGET', KEYS[1], 'last') ~= last) then
  return 0
end
redis.call('UNLINK', KEYS[2], KEYS[3])
if redis.call('EXISTS', KEYS[4]) == 1 then
  redis.call('RENAME', KEYS[4], KEYS[2])
  redis.call('PERSIST', KEYS[2])
end
local head_start = 4 + 2 * n_offsets
for k = 4, head_start - 1, 2 do redis.call('HSET', KEYS[3], ARGV[k], ARGV[k + 1]) end
redis.call('HSET', KEYS[1], 'claim', '', unpack(ARGV, head_start))
return 1
"""

# KEYS: a part's state, the hash of former values, the hashes to write. A field that is written twice keeps its first
# former value. Each command takes many fields, because a call from Lua costs more than a field does.
WRITE = f"""#!lua
{_PART_CHANGE}
local places, formers = {{}}, {{}}
for _, hash in ipairs(cmsgpack.unpack(ARGV[3])) do
  local name, fields, values = unpack(hash)
  local held, changed, new = redis.call('HMGET', key_of(name), unpack(fields)), {{}}, {{}}
  for k = 1, #fields do
    local former = held[k] or ''
    if former ~= values[k] then
      local n, m = #changed + 1, #places + 1
      changed[n], new[n] = fields[k], values[k]
      places[m], formers[m] = name .. ' ' .. fields[k], former
    end
  end
  put(key_of(name), changed, new)
end
if #places == 0 then return 1 end
local noted, unnoted = redis.call('HMGET', KEYS[2], unpack(places)), {{}}
for k = 1, #places do
  if not noted[k] then
    local n = #unnoted
    unnoted[n + 1], unnoted[n + 2] = places[k], formers[k]
  end
end
if #unnoted > 0 then redis.call('HSET', KEYS[2], unpack(unnoted)) end
return 1
"""

# KEYS: a part's state, the hashes to write.
RESTORE = f"""#!lua flags=allow-oom
{_PART_CHANGE}
for _, hash in ipairs(cmsgpack.unpack(ARGV[3])) do
  local name, fields, values = unpack(hash)
  put(key_of(name), fields, values)
end
return 1
"""

# KEYS: a part's state, the keys to delete.
DISCARD = f"""#!lua flags=allow-oom
{_PART_CHANGE}
for k = 2, #KEYS do redis.call('UNLINK', KEYS[k]) end
return 1
"""

# KEYS: a part's state, a hash. ARGV: a cursor. Returns the state, the server, the next cursor and (field, value)...
# A cursor means nothing to another server. Few fields are asked for at once, because each may be large.
SCAN = f"""#!lua flags=no-writes
{_PART}
local cursor, found, n_bytes = ARGV[1], {{}}, 0
for _ = 1, 250 do
  local page = redis.call('HSCAN', KEYS[2], cursor, 'COUNT', 4)
  for _, piece in ipairs(page[2]) do
    found[#found + 1] = piece
    n_bytes = n_bytes + #piece
  end
  cursor = page[1]
  if cursor == '0' or n_bytes > {_STEP_BYTES} then break end
end
return {{state, string.match(redis.call('INFO', 'server'), 'run_id:(%x+)'), cursor, found}}
"""

# KEYS: a part's state, hashes of former values from the oldest on, the hashes to read. ARGV: the number of the former,
# then (name, field)... as MessagePack. Returns the state, and the values of the first fields, with "" for none.
READ = f"""#!lua flags=no-writes
{_PART}
local values, n_bytes = {{}}, 0
for _, place in ipairs(cmsgpack.unpack(ARGV[2])) do
  local name, field, value = place[1], place[2], false
  for former = 2, 1 + ARGV[1] do
    value = value or redis.call('HGET', KEYS[former], name .. ' ' .. field)
  end
  value = value or redis.call('HGET', key_of(name), field) or ''
  values[#values + 1] = value
  n_bytes = n_bytes + #value
  if n_bytes > {_STEP_BYTES} then break end
end
return {{state, values}}
"""

# KEYS: head, journal. ARGV: the compacted position. Returns 1 if it must be called again.
# XTRIM only flags the entries of a partly used node, which would keep erased ids. So a short rest is written anew.
# Behind a long one, those few entries stay until the next trim.
TRIM = f"""#!lua flags=allow-oom
if redis.call('HGET', KEYS[1], 'compacted') ~= ARGV[1] then return 0 end
local first_kept = tonumber(string.match(ARGV[1], '^%d+')) + 1
if redis.call('XTRIM', KEYS[2], 'MINID', '~', first_kept, 'LIMIT', 200) > 0 then return 1 end
redis.call('HSET', KEYS[1], 'trimmed', ARGV[1])
local rest, n_bytes, position = {{}}, 0, ARGV[1]
while true do
  local entry = redis.call('XRANGE', KEYS[2], '(' .. position, '+', 'COUNT', 1)[1]
  if not entry then break end
  rest[#rest + 1], position = entry, entry[1]
  for _, piece in ipairs(entry[2]) do n_bytes = n_bytes + #piece end
  if n_bytes > {4 * _STEP_BYTES} or #rest > 2000 then
    redis.call('XTRIM', KEYS[2], 'MINID', first_kept)
    return 0
  end
end
redis.call('UNLINK', KEYS[2])
for _, entry in ipairs(rest) do redis.call('XADD', KEYS[2], entry[1], unpack(entry[2])) end
return 0
"""

# KEYS: workers, lease. ARGV: a worker's id, the number of the entry that it has applied, time to live in ms, 1 to bid.
# With an empty id it only looks. Returns the lease's holder, the newest format that every live worker reads, and
# (id, number)... of those workers.
HEARTBEAT = f"""#!lua flags=allow-oom
{_HEARTBEATS}
local id, applied, ttl_ms, bid = unpack(ARGV)
if id ~= '' then redis.call('HSET', KEYS[1], id, string.format('%s %d {NEWEST_FORMAT}', applied, now + ttl_ms)) end
if bid == '1' and (redis.call('GET', KEYS[2]) or id) == id then redis.call('SET', KEYS[2], id, 'PX', ttl_ms) end
local live, common_format = live_workers(KEYS[1])
return {{redis.call('GET', KEYS[2]) or '', common_format, live}}
"""

# KEYS: workers, lease. ARGV: a worker's id.
LEAVE = """#!lua flags=allow-oom
redis.call('HDEL', KEYS[1], ARGV[1])
if redis.call('GET', KEYS[2]) == ARGV[1] then redis.call('DEL', KEYS[2]) end
"""

# KEYS: reading, readers. ARGV: a reader's token, each key's time to live in s.
# It allows for a full Redis, because a worker must be able to start on one.
HOLD = """#!lua flags=allow-oom
redis.call('SET', KEYS[1], '', 'EX', ARGV[2])
redis.call('SADD', KEYS[2], ARGV[1])
redis.call('EXPIRE', KEYS[2], ARGV[3])
"""

# KEYS: reading, readers. ARGV: a reader's token.
RELEASE = """#!lua flags=allow-oom
redis.call('DEL', KEYS[1])
redis.call('SREM', KEYS[2], ARGV[1])
"""

# KEYS: a list. ARGV: a text to put first, how many to keep.
REMEMBER = """#!lua
redis.call('LPUSH', KEYS[1], ARGV[1])
redis.call('LTRIM', KEYS[1], 0, ARGV[2] - 1)
"""
