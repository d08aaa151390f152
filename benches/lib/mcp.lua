-- For wrk: calls an MCP tool with a workload's statement, each time for another `:aid`.
-- Arguments: the tool, the workload's file, the highest `:aid`, and a word that every good answer has.

local threads = {}
local template, highest, word

function setup(thread)
    table.insert(threads, thread)
end

function init(arguments)
    local sql = {}
    for line in io.lines(arguments[2]) do
        if not line:match("^[-\\]") then
            table.insert(sql, line)
        end
    end
    local call = '{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"%s","arguments":{"sql":"%s"}}}'
    template, highest = call:format(arguments[1], table.concat(sql, " ")), tonumber(arguments[3])
    word = arguments[4]
    wrk.headers["Content-Type"] = "application/json"
    wrk.headers["Accept"] = "application/json, text/event-stream"
    wrk.headers["MCP-Protocol-Version"] = "2025-11-25"
end

function request()
    return wrk.format("POST", nil, nil, (template:gsub(":aid", math.random(highest))))
end

function response(status, _, body)
    if status ~= 200 or not body:find(word, 1, true) or body:find('"isError":true', 1, true) then
        failure = body
    end
end

-- In pgbench's words, so that one reader serves both.
function done(summary)
    for _, thread in ipairs(threads) do
        if thread:get("failure") then
            print(thread:get("failure"))
            os.exit(1)
        end
    end
    print("actually processed: " .. summary.requests)
    print("tps = " .. summary.requests / summary.duration * 1e6)
end
