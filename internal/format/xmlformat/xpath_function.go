package xmlformat

import (
	"cmp"
	"encoding/xml"
	"fmt"
	"math"
	"strings"
	"unicode/utf8"
)

// An xpathFunction takes from least to most arguments. If its only argument is left out, that is the current node.
type xpathFunction struct {
	least, most int
	takesNodes  bool
	call        func(f focus, arguments []any) any
}

func (x xpathFunction) calledWith(arguments []expression) expression {
	return expression{evaluate: func(f focus) any {
		values := make([]any, len(arguments))
		for i, argument := range arguments {
			values[i] = argument.evaluate(f)
		}
		return x.call(f, values)
	}}
}

// xpathFunctions has the functions of XPath 1.0, except for id(), which needs a DTD.
var xpathFunctions = map[string]xpathFunction{
	"last":          {call: func(f focus, _ []any) any { return float64(f.size) }},
	"position":      {call: func(f focus, _ []any) any { return float64(f.position) }},
	"count":         {1, 1, true, func(_ focus, a []any) any { return float64(len(a[0].(nodeSet))) }},
	"sum":           {1, 1, true, sum},
	"name":          {0, 1, true, func(_ focus, a []any) any { return firstName(a[0]).Local }},
	"local-name":    {0, 1, true, func(_ focus, a []any) any { return firstName(a[0]).Local }},
	"namespace-uri": {0, 1, true, func(_ focus, a []any) any { return firstName(a[0]).Space }},

	"string":           {0, 1, false, func(_ focus, a []any) any { return asString(a[0]) }},
	"string-length":    {0, 1, false, func(_ focus, a []any) any { return float64(utf8.RuneCountInString(asString(a[0]))) }},
	"normalize-space":  {0, 1, false, normalizeSpace},
	"concat":           {2, maxTokens, false, concat},
	"starts-with":      ofTwoStrings(strings.HasPrefix),
	"contains":         ofTwoStrings(strings.Contains),
	"substring-before": ofTwoStrings(substringBefore),
	"substring-after":  ofTwoStrings(substringAfter),
	"substring":        {2, 3, false, substring},
	"translate":        {3, 3, false, translate},

	"boolean": {1, 1, false, func(_ focus, a []any) any { return asBool(a[0]) }},
	"not":     {1, 1, false, func(_ focus, a []any) any { return !asBool(a[0]) }},
	"true":    {call: func(focus, []any) any { return true }},
	"false":   {call: func(focus, []any) any { return false }},
	"lang":    {1, 1, false, hasLanguage},

	"number":  {0, 1, false, func(_ focus, a []any) any { return asNumber(a[0]) }},
	"floor":   ofNumber(math.Floor),
	"ceiling": ofNumber(math.Ceil),
	"round":   ofNumber(round),
}

func ofTwoStrings[T any](call func(a, b string) T) xpathFunction {
	return xpathFunction{2, 2, false, func(_ focus, a []any) any { return call(asString(a[0]), asString(a[1])) }}
}

func ofNumber(call func(float64) float64) xpathFunction {
	return xpathFunction{1, 1, false, func(_ focus, a []any) any { return call(asNumber(a[0])) }}
}

func firstName(value any) xml.Name {
	nodes := value.(nodeSet)
	if len(nodes) == 0 {
		return xml.Name{}
	}
	return nodes[0].name()
}

// sum fails where XPath gives NaN, because that would become a total of null.
func sum(f focus, arguments []any) any {
	total := 0.0
	for _, at := range arguments[0].(nodeSet) {
		n := asNumber(at.text())
		if math.IsNaN(n) {
			f.err = cmp.Or(f.err, fmt.Errorf("sum() found %.40q, which is not a number", at.text()))
		}
		total += n
	}
	return total
}

func normalizeSpace(_ focus, arguments []any) any {
	words := strings.FieldsFunc(asString(arguments[0]), func(r rune) bool { return strings.ContainsRune(space, r) })
	return strings.Join(words, " ")
}

func concat(_ focus, arguments []any) any {
	var text strings.Builder
	for _, argument := range arguments {
		text.WriteString(asString(argument))
	}
	return text.String()
}

func substringBefore(text, separator string) string {
	before, _, found := strings.Cut(text, separator)
	if !found {
		return ""
	}
	return before
}

func substringAfter(text, separator string) string {
	_, after, _ := strings.Cut(text, separator)
	return after
}

func substring(_ focus, arguments []any) any {
	first := round(asNumber(arguments[1]))
	end := math.Inf(1)
	if len(arguments) == 3 {
		end = first + round(asNumber(arguments[2]))
	}
	var kept strings.Builder
	position := 0.0
	for _, r := range asString(arguments[0]) {
		position++
		if position >= first && position < end {
			kept.WriteRune(r)
		}
	}
	return kept.String()
}

func translate(_ focus, arguments []any) any {
	to := []rune(asString(arguments[2]))
	indexOf := map[rune]int{}
	for i, r := range []rune(asString(arguments[1])) {
		if _, known := indexOf[r]; !known {
			indexOf[r] = i
		}
	}
	return strings.Map(func(r rune) rune {
		i, listed := indexOf[r]
		switch {
		case !listed:
			return r
		case i < len(to):
			return to[i]
		}
		return -1
	}, asString(arguments[0]))
}

func hasLanguage(f focus, arguments []any) any {
	wanted := strings.ToLower(asString(arguments[0]))
	for n := f.at.node; n != nil; n = n.parent {
		for _, a := range n.attributes {
			if a.Name == (xml.Name{Space: xmlNamespace, Local: "lang"}) {
				return strings.HasPrefix(strings.ToLower(a.Value)+"-", wanted+"-")
			}
		}
	}
	return false
}

// round rounds a half upwards, also below zero.
func round(n float64) float64 {
	lower := math.Floor(n)
	if n-lower >= 0.5 {
		return lower + 1
	}
	return lower
}
