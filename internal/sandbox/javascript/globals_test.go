package javascript

import "testing"

func TestGlobalsBehaveAsVariables(t *testing.T) {
	for _, source := range []string{
		`return console === log && filter === globalThis.filter && "hl7_set" in globalThis`,
		`return typeof xpath == "function" && typeof missing == "undefined"`,
		`return eval("typeof loo" + "kup") == "function" && new Function("return vars")() === vars`,
		`return globalThis["con" + "sole"] === log`,
		`vars.added = 1; return vars.added == 1`,
		`log = 1; return log == 1 && typeof console.info == "function"`,
		`globalThis.own = 1; return own == 1 && globalThis.hasOwnProperty("own")`,
		`Object.prototype.delay = 1; return typeof delay == "function"`,
		`try { missing = 1 } catch (e) { return e instanceof ReferenceError }`,
	} {
		if got := runScript(t, `msg.body = (() => {`+source+`})()`, ""); got.Data != "true" {
			t.Errorf("%s: got %+v", source, got)
		}
	}
}
