package xmlformat

import (
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

func constant(value any) expression {
	number, _ := value.(float64)
	return expression{evaluate: func(focus) any { return value }, number: number}
}

func asBool(value any) bool {
	switch value := value.(type) {
	case nodeSet:
		return len(value) > 0
	case string:
		return value != ""
	case float64:
		return value != 0 && !math.IsNaN(value)
	}
	return value == true
}

func asString(value any) string {
	switch value := value.(type) {
	case nodeSet:
		if len(value) == 0 {
			return ""
		}
		return value[0].text()
	case bool:
		return strconv.FormatBool(value)
	case float64:
		return formatNumber(value)
	}
	return value.(string)
}

func formatNumber(n float64) string {
	switch {
	case n == 0:
		return "0"
	case math.IsInf(n, 1):
		return "Infinity"
	case math.IsInf(n, -1):
		return "-Infinity"
	}
	return strconv.FormatFloat(n, 'f', -1, 64)
}

// numberPattern also has the plus sign and the exponent that XML Schema allows, and XPath 1.0 does not.
var numberPattern = regexp.MustCompile(`^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$`)

func asNumber(value any) float64 {
	switch value := value.(type) {
	case float64:
		return value
	case bool:
		if value {
			return 1
		}
		return 0
	}
	text := strings.Trim(asString(value), space)
	if !numberPattern.MatchString(text) {
		return math.NaN()
	}
	n, _ := strconv.ParseFloat(text, 64) // out of range, it gives an infinity
	return n
}

var arithmetic = map[string]func(a, b float64) float64{
	"+":   func(a, b float64) float64 { return a + b },
	"-":   func(a, b float64) float64 { return a - b },
	"*":   func(a, b float64) float64 { return a * b },
	"div": func(a, b float64) float64 { return a / b },
	"mod": math.Mod,
}

func operation(operator string, left, right expression) expression {
	calculate := arithmetic[operator]
	return expression{evaluate: func(f focus) any {
		a := left.evaluate(f)
		switch {
		case operator == "or":
			return asBool(a) || asBool(right.evaluate(f))
		case operator == "and":
			return asBool(a) && asBool(right.evaluate(f))
		case calculate != nil:
			return calculate(asNumber(a), asNumber(right.evaluate(f)))
		}
		return f.compare(operator, a, right.evaluate(f))
	}}
}

// compare reports whether a comparison holds for any of the nodes on either side.
func (e *evaluation) compare(operator string, a, b any) bool {
	rights := operands(b, a)
	return slices.ContainsFunc(operands(a, b), func(left any) bool {
		return !e.hasEnded() && slices.ContainsFunc(rights, func(right any) bool { return compareValues(operator, left, right) })
	})
}

// operands returns what stands for a value when it is compared with another.
func operands(value, other any) []any {
	nodes, isNodes := value.(nodeSet)
	_, isBool := other.(bool)
	switch {
	case !isNodes:
		return []any{value}
	case isBool:
		return []any{asBool(nodes)}
	}
	return nodes.texts()
}

func (nodes nodeSet) texts() []any {
	texts := make([]any, len(nodes))
	for i, at := range nodes {
		texts[i] = at.text()
	}
	return texts
}

func compareValues(operator string, a, b any) bool {
	switch operator {
	case "<":
		return asNumber(a) < asNumber(b)
	case "<=":
		return asNumber(a) <= asNumber(b)
	case ">":
		return asNumber(a) > asNumber(b)
	case ">=":
		return asNumber(a) >= asNumber(b)
	}
	return isEqual(a, b) == (operator == "=")
}

func isEqual(a, b any) bool {
	switch {
	case isOfType[bool](a) || isOfType[bool](b):
		return asBool(a) == asBool(b)
	case isOfType[float64](a) || isOfType[float64](b):
		return asNumber(a) == asNumber(b)
	}
	return a == b
}

func isOfType[T any](value any) bool {
	_, is := value.(T)
	return is
}
