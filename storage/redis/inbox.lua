-- Each call of inbox.Store, atomically. An inbox is one string of 8-byte big-endian fields:
--
--   history (16 bytes)  ticket  version  floor  IDs, ascending
--
-- history names the run of the Redis server that the inbox was begun on. The caller compares it, since some
-- hosted services forbid a script to ask. Pushes go to an inbox whatever its history, so one whose slot moves
-- away and back misses none. The key's time to live is set by each read, and so tells how long ago that was.

local TICKET, VERSION, FLOOR, IDS = 17, 25, 33, 41
local ZERO = string.rep('\0', 8)
local op, cap, life = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3])

local function field(box, at) return string.sub(box, at, at + 7) end

local function load(key) return redis.call('GET', key) end

-- Compares by halves: a Lua number would round an ID, and < on strings follows the locale.
local function below(box, at, high, low)
  local h, l = struct.unpack('>I4I4', box, at)
  return h < high or h == high and l < low
end

-- Returns the offset of the first ID that is not below id.
local function seek(box, id)
  local high, low = struct.unpack('>I4I4', id)
  local first, last = 0, (#box + 1 - IDS) / 8
  if last == 0 or below(box, #box - 7, high, low) then return #box + 1 end
  while first < last do
    local middle = math.floor((first + last) / 2)
    if below(box, IDS + 8 * middle, high, low) then first = middle + 1 else last = middle end
  end
  return IDS + 8 * first
end

-- Returns the inbox with id in it, or nil if that changes nothing. The ID that no longer fits becomes the floor.
local function with(box, id)
  local at = seek(box, id)
  if field(box, at) == id or not below(box, FLOOR, struct.unpack('>I4I4', id)) then return nil end
  if #box + 1 - IDS < 8 * cap then return string.sub(box, 1, at - 1) .. id .. string.sub(box, at) end
  return string.sub(box, 1, FLOOR - 1) .. string.sub(box, IDS, at - 1) .. id .. string.sub(box, at)
end

local ops = {}

function ops.read(version, before, limit)
  local box = load(KEYS[1])
  if not box or field(box, TICKET) ~= ZERO or field(box, VERSION) ~= version then return '' end
  redis.call('APPEND', KEYS[1], '') -- fails where a push would, as when Redis is full, so that no stale inbox is read
  redis.call('PEXPIRE', KEYS[1], ARGV[3])
  local at = seek(box, before)
  return string.sub(box, 1, TICKET - 1) .. field(box, FLOOR) .. string.sub(box, math.max(IDS, at - 8 * limit), at - 1)
end

function ops.begin(history, ticket)
  return redis.call('SET', KEYS[1], history .. ticket .. ZERO .. ZERO, 'PX', ARGV[3])
end

function ops.complete(ticket, version, built)
  local begun = load(KEYS[1])
  if not begun or field(begun, TICKET) ~= ticket then return 0 end
  if field(begun, FLOOR) ~= ZERO then return redis.call('DEL', KEYS[1]) end -- it overflowed meanwhile
  local box = string.sub(begun, 1, TICKET - 1) .. ZERO .. version .. built
  for at = IDS, #begun, 8 do box = with(box, field(begun, at)) or box end
  return redis.call('SET', KEYS[1], box, 'KEEPTTL')
end

function ops.push(id, treatment, restAfter)
  local fed, resting = 0, 0
  for _, key in ipairs(KEYS) do
    local box = load(key)
    if box and treatment ~= 'feed' and life - redis.call('PTTL', key) > tonumber(restAfter) then
      resting = resting + 1
      if treatment == 'drop' then redis.call('DEL', key) end
    elseif box then
      box = with(box, id)
      if box then
        redis.call('SET', key, box, 'KEEPTTL')
        fed = fed + 1
      end
    end
  end
  return {fed, resting}
end

function ops.remove(ids)
  local box = load(KEYS[1])
  if not box then return 0 end
  for from = 1, #ids, 8 do
    local id = field(ids, from)
    local at = seek(box, id)
    if field(box, at) == id then box = string.sub(box, 1, at - 1) .. string.sub(box, at + 8) end
  end
  return redis.call('SET', KEYS[1], box, 'KEEPTTL')
end

return ops[op](unpack(ARGV, 4))
