package script_test

import (
	"context"
	"encoding/json"
	"log/slog"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/devicetest"
	"github.com/sluice-engine/sluice/devices/script"
	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/internal/sandbox/query"
)

func settings(source string) string {
	quoted, _ := json.Marshal(source)
	return "source: " + string(quoted)
}

func process(t *testing.T, source, body string) (*devices.Message, devices.Result) {
	t.Helper()
	m := devices.NewMessage([]byte(body))
	return m, devicetest.Open(t, script.Kind(), settings(source)).Process(t.Context(), m)
}

func openWith(t *testing.T, loader config.Loader, settings string) devices.Processor {
	t.Helper()
	decoded, findings := loader.Decode(script.Kind(), settings)
	if findings != nil {
		t.Fatal(findings)
	}
	device, err := script.Kind().Open(decoded, devicetest.Env(t))
	if err != nil {
		t.Fatal(err)
	}
	return device.(devices.Processor)
}

func TestContract(t *testing.T) {
	devicetest.CheckProcessor(t, script.Kind(), settings(`msg.bytes[0] = 0; msg.meta.seen = true; if (msg.bytes.length < 1e5) msg.body = {was: msg.body}`))
}

func TestBodies(t *testing.T) {
	const odd = "\uFEFF{ \"b\": 1.10, \"2\": \"\\u00e9\",\r\n \"id\": 9007199254740993 }"
	const numbers = `{"id":9007199254740993,"low":-123456789012345678901234567890,"price":1.10,"fine":[0.12345678901234567890123],"vast":1e400,"mole":6.02e23,"odd":9007199254740993.0`
	for _, c := range []struct{ name, source, body, want string }{
		{"not read", `msg.meta.a = 1`, odd, odd},
		{"only read", `log.info(msg.body.id); msg.body = msg.body; return msg`, odd, odd},
		{"binary that is only read", `log.info(msg.bytes.length)`, "\xff\x00\xfe", "\xff\x00\xfe"},
		{"null that is only read", `log.info(msg.body)`, " null", " null"},
		{"changed within", `msg.body.z.push("<é>")`, `{"z": [1], "a": null, "__proto__": 1}`, `{"z":[1,"<é>"],"a":null,"__proto__":1}`},
		{"numbers beside a change", `msg.body.n = 1`, numbers + `}`, numbers + `,"n":1}`},
		{"numbers that move", `const b = msg.body; msg.body = [b.id + 2n, b.odd, b.mole, b.price * 2]`, numbers + `}`, `[9007199254740995,9007199254740993.0,6.02e+23,2.2]`},
		{"the script's own JSON", `msg.body = JSON.stringify(JSON.parse(msg.text))`, `[9007199254740993]`, `[9007199254740993]`},
		{"a reviver", `msg.body = JSON.parse(msg.text, (k, v) => k == "a" ? undefined : k == "c" ? v + 1 : v)`, `{"a":1,"b":{"c":2}}`, `{"b":{"c":3}}`},
		{"text", `msg.body = msg.body.toUpperCase()`, "a,b", "A,B"},
		{"bytes", `msg.body = msg.bytes.reverse().subarray(1)`, "\xff\x00\xfe", "\x00\xff"},
		{"a promise", `Promise.reject(1).catch(() => { msg.body = "caught" })`, "", "caught"},
	} {
		if m, result := process(t, c.source, c.body); result != devices.Pass() || string(m.Body()) != c.want {
			t.Errorf("%s: got %+v and %q, want %q", c.name, result, m.Body(), c.want)
		}
	}
}

func TestMetadata(t *testing.T) {
	m := devices.NewMessage(nil)
	picture := devices.Value{Type: devices.TypeBinary, Label: "png", Data: "\xff\x01"}
	m.Key, m.Meta = "k", devices.Metadata{"picture": picture, "price": devices.Number("1.10"), "gone": devices.Text("x"), "nulled": devices.Text("x"), "list": devices.JSON("[1]")}
	result := devicetest.Open(t, script.Kind(), settings(`const meta = msg.meta; delete meta.gone; meta.nulled = null; meta.list.push(meta.picture[0])
		Object.assign(meta, {key: msg.key, big: 2n ** 64n, yes: true, raw: new Uint8Array([254])})`)).Process(t.Context(), m)
	want := devices.Metadata{
		"picture": picture, "price": devices.Number("1.10"), "list": devices.JSON("[1,255]"), "key": devices.Text("k"),
		"big": devices.Number("18446744073709551616"), "yes": devices.JSON("true"), "raw": devices.Binary([]byte{254}),
	}
	if result != devices.Pass() || !maps.Equal(m.Meta, want) {
		t.Errorf("got %+v and %v", result, m.Meta)
	}
}

func TestAnOutcomeEndsTheScriptAtOnce(t *testing.T) {
	for call, want := range map[string]devices.Result{
		`filter("unpaid")`:               devices.Filter("unpaid"),
		`filter()`:                       devices.Filter("the script gave no reason"),
		`[1].forEach(() => cancel("x"))`: {Outcome: devices.Cancelled, Reason: "x"},
		`fail(new Error("no"))`:          {Outcome: devices.Failed, Reason: "Error: no"},
		`delay(new Date(0))`:             devices.Pass(),
		`delay(new Date(4e12))`:          devices.Delay(time.UnixMilli(4e12)),
	} {
		m, got := process(t, `try { `+call+`; log.info("after") } catch { log.info("caught") } finally { log.info("last") }`, "")
		if lines := m.TakeNotes().Lines; got.Outcome != want.Outcome || got.Reason != want.Reason || got.Permanent || !got.Until.Equal(want.Until) || lines != nil {
			t.Errorf("%s: got %+v and the lines %v", call, got, lines)
		}
	}
}

func TestADelayedMessageKeepsItsChangesAndPassesWhenWoken(t *testing.T) {
	p, m := devicetest.Open(t, script.Kind(), settings(`msg.body++; delay("1h")`)), devices.NewMessage([]byte("1"))
	if result := p.Process(t.Context(), m); result.Outcome != devices.Delayed || time.Until(result.Until).Round(time.Hour) != time.Hour {
		t.Errorf("got %+v", result)
	}
	m.Woken = true
	if result := p.Process(t.Context(), m); result != devices.Pass() || string(m.Body()) != "2" {
		t.Errorf("woken, got %+v and %s", result, m.Body())
	}
}

func TestFailuresNameTheirCause(t *testing.T) {
	for source, want := range map[string]string{
		"\n  throw new Error('no stock')":                     "Error: no stock at line 2, character 9 of the script",
		`throw {code: 7}`:                                     `{"code":7}`,
		`throw {toJSON() { throw 1 }, toString: null}`:        "cannot be shown",
		`msg.body.a.b`:                                        "TypeError",
		`function f() { f() } try { f() } catch {}`:           "calls are nested deeper than the limit of 2000",
		`function f() { [1].map(f) } f()`:                     "calls are nested deeper",
		`(async () => { throw new Error("late") })()`:         "late",
		`msg.body.id + 1`:                                     "BigInt",
		`msg.body.id = Number(msg.body.id)`:                   `"id" is a number beyond 2^53`,
		`msg.meta.n = 9007199254740993`:                       "beyond 2^53",
		`msg.body.total = 0 / 0`:                              `"total" is NaN`,
		`msg.body.self = msg.body`:                            "circular",
		`msg.body = undefined`:                                "call filter()",
		`msg.body = () => 1`:                                  "a function",
		`msg.body.tags = new Set([1])`:                        "[...set]",
		`msg.meta.by = new Map([[1, 2]])`:                     "Object.fromEntries",
		`msg.body = msg.bytes.buffer`:                         "new Uint8Array",
		`msg.body = (async () => 1)()`:                        "this Promise",
		`msg.meta = 1`:                                        "must be an object",
		`msg.payload = 1`:                                     "payload",
		`msg.key = "k"`:                                       "key",
		`msg.text = ""`:                                       "assign to msg.body",
		`return false`:                                        "returned a value",
		`delay(5)`:                                            `"90s"`,
		`delay(new Date("soon"))`:                             "valid Date",
		`JSON.parse("[".repeat(1e6))`:                         "nested too deeply",
		`JSON.parse("[1,]")`:                                  "SyntaxError",
		`for (let i = 0; i < 1e3; i++) msg.body = [msg.body]`: "nested deeper than the limit of 1000",
	} {
		if _, result := process(t, source, `{"id":9007199254740993}`); result.Outcome != devices.Failed || !result.Permanent || !strings.Contains(result.Reason, want) {
			t.Errorf("%s: got %+v, want a permanent failure with %q", source, result, want)
		}
	}
}

func TestNothingIsLeftForTheNextMessage(t *testing.T) {
	p := devicetest.Open(t, script.Kind(), "vars: {a: b}\n"+settings(`const tag = s => s, quoted = tag`+"`x`"+`, pattern = /a/g
		msg.body = [typeof seen, typeof [].seen, vars.a, pattern.test("a"), quoted[0]].join()
		globalThis.seen = Array.prototype.seen = vars.a = 1; Reflect.set(quoted, 0, "y")`))
	for range 2 {
		m := devices.NewMessage(nil)
		if result := p.Process(t.Context(), m); string(m.Body()) != "undefined,undefined,b,true,x" {
			t.Errorf("got %+v and %s", result, m.Body())
		}
	}
}

func TestALoopThatLogsIsBoundedAndKeepsItsError(t *testing.T) {
	m, _ := process(t, `console.log("n", {a: 1n}); for (let i = 0; i < 2000; i++) log.debug(i); log.error("bad")`, "")
	lines := m.TakeNotes().Lines
	if len(lines) != 1001 || lines[0] != (devices.Line{Level: slog.LevelInfo, Text: `n {"a":1}`}) || lines[1000] != (devices.Line{Level: slog.LevelError, Text: "bad"}) {
		t.Errorf("got %d lines, from %v to %v", len(lines), lines[0], lines[len(lines)-1])
	}
}

func TestTheServersTimeLimitStopsAScript(t *testing.T) {
	for _, source := range []string{
		`for (;;) try { for (;;); } catch {}`,
		`msg.body = {toJSON() { for (;;); }}`,
		`throw {toJSON() { for (;;); }}`,
		`const a = []; a.length = 6e7; msg.body = a`,
		`for (;;) /^(a+)+(?=b)/.test("a".repeat(17))`,
	} {
		p := openWith(t, config.Loader{Limits: query.Limits{Time: 20 * time.Millisecond}}, settings(source))
		if result := p.Process(t.Context(), devices.NewMessage(nil)); !result.Permanent || result.Reason != "the script ran for longer than its limit of 20ms" {
			t.Errorf("%s: got %+v", source, result)
		}
	}
}

func TestAScriptStopsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	p := openWith(t, config.Loader{Limits: query.Limits{Time: time.Hour}}, settings(`for (;;);`))
	if result := p.Process(ctx, devices.NewMessage(nil)); result.Permanent || !strings.Contains(result.Reason, "was stopped") {
		t.Errorf("got %+v", result)
	}
}

func TestVariablesAreFilledInVarsAlone(t *testing.T) {
	loader := config.Loader{Env: func(string) (string, bool) { return `"filled"`, true }}
	m := devices.NewMessage(nil)
	result := openWith(t, loader, "vars: {token: '${secret:TOKEN}'}\n"+settings("const name = 5; msg.body = `$${name} ${vars.token}`")).Process(t.Context(), m)
	if string(m.Body()) != `$5 "filled"` {
		t.Errorf("got %+v and %s", result, m.Body())
	}
}

func TestMistakesAreFoundAtLoad(t *testing.T) {
	for source, want := range map[string]string{
		"let a = 1\nlet b = * 2": "Unexpected token * at line 2, character 9 of the script",
		"let a\nlet a":           "at line 2, character 5 of the script",
		"if (true) {":            "ends too soon",
		"}); (function () {":     "closes nothing",
		"":                       "needs a value",
	} {
		devicetest.Refuse(t, script.Kind(), settings(source), want)
	}
	devicetest.Refuse(t, script.Kind(), "vars: {a: b}", `"source" is required`)
}
