package xmlformat

import (
	"encoding/json"
	"strings"
	"testing"
)

const orders = `<?xml version="1.0"?><o xmlns:p="urn:p" xml:lang="de-CH"><?mark here?>
<g n="1"><l q="1">A</l><l q="1">B</l><p:x> 20 </p:x></g>
<g n="2"><l>C</l><l q="2">D</l><l q="3">E<!--note--></l><p:x>1.5</p:x></g><div>6</div></o>`

func answer(t *testing.T, body, path string) string {
	t.Helper()
	doc, err := parse(strings.NewReader(body), 1000)
	if err != nil {
		t.Fatal(err)
	}
	value, err := evaluateXPath(t.Context(), doc, path, nil)
	if err != nil {
		return err.Error()
	}
	text, _ := json.Marshal(value)
	return string(text)
}

func TestXPathFollowsTheStandard(t *testing.T) {
	for _, c := range [][2]string{
		{`//l[@q>0][1]`, `["A","D"]`},
		{`//l[@q][2]`, `["B","E"]`},
		{`/o/g/l[@q][last()]`, `["B","E"]`},
		{`(//l)[position() mod 2 = 0]`, `["B","D"]`},
		{`//l[3]/preceding-sibling::l`, `["C","D"]`},
		{`//l[3]/preceding-sibling::l[1]`, `"D"`},
		{`//l/following-sibling::l`, `["B","D","E"]`},
		{`//l[.="D"]/preceding::l[position() < 3]`, `["B","C"]`},
		{`//g[2]/@n/following::l[1] | //l[1]/ancestor::*[1]/@n`, `["1","2","C"]`},
		{`//l[@q = //g/@n]`, `["A","B","D"]`},
		{`count(//l/..) + count(//@*) * 10`, `72`},
		{`sum(//p:*)`, `21.5`},
		{`//div div 4 - -1`, `2.5`},
		{`//l != "A" and //l = "A" and not(//none = //none) and //none = false()`, `true`},
		{`concat(1 div 0, 0 div 0, round(-2.5), -0, true(), 1.50)`, `"InfinityNaN-20true1.5"`},
		{`concat(substring("größe", 2.6, 2), string-length("größe"), translate("a-b", "a-", "ä"))`, `"öß5äb"`},
		{`concat(normalize-space(//x), substring-before("a/b", "/"), substring-after("a/b", "/"))`, `"20ab"`},
		{`concat(local-name(//p:x), namespace-uri(//x), //comment(), //processing-instruction("mark"))`, `"xurn:pnotehere"`},
		{`count(//l[lang("DE")]/text())`, `5`},
		{`sum(//l)`, `xpath failed: sum() found "A", which is not a number`},
		{`count("a")`, `invalid XPath: count() needs a path`},
		{`contains(.)`, `invalid XPath: contains() cannot take 1 arguments`},
		{`//l[1`, `invalid XPath: expected ], but found the end`},
		{`//l/namespace::*`, `invalid XPath: the axis "namespace" is not supported`},
		{strings.Repeat("(", 1<<20), `invalid XPath: it has more than 5000 names and symbols`},
	} {
		if got := answer(t, orders, c[0]); got != c[1] {
			t.Errorf("%.80s: got %s, want %s", c[0], got, c[1])
		}
	}
}

func FuzzXPath(f *testing.F) {
	for _, path := range []string{`//l[@q>0][1]`, `sum(//p:*) div 2`, `(//g | /)[last()]/preceding::node()`, `substring(., 2, 1 div 0)`} {
		f.Add(path)
	}
	f.Fuzz(func(t *testing.T, path string) {
		if len(path) > 60 {
			return
		}
		if first, second := answer(t, orders, path), answer(t, orders, path); first != second {
			t.Errorf("%q gives %s, and then %s", path, first, second)
		}
	})
}
