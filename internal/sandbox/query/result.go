package query

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/gob"
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"

	"github.com/itchyny/gojq"

	"github.com/sluice-engine/sluice/devices"
)

// A form is the format in which a caller wants a program's result. A worker converts
// the result itself, so that the node never has a large tree of values in memory.
type form int

const (
	// asValue is [devices.Expression.Value]: its type and data.
	asValue form = iota
	// asCondition is the JSON true or false.
	asCondition
	// asTree is the value in gob.
	asTree
	// asElements is an array's elements as bodies, each preceded by its length.
	asElements
	// asPreview is the start of the value's JSON.
	asPreview
)

// A result is a program's result in some form. The zero result is "nothing".
type result struct {
	// kind is a [devices.Type] in the form asValue, and otherwise the name that jq has for the type.
	kind string
	data string
}

// A tree wraps a value, which may be nil, for gob.
type tree struct{ Value any }

func registerTreeTypes() {
	gob.Register([]any(nil))
	gob.Register(map[string]any(nil))
	gob.Register(json.Number(""))
	gob.Register(new(big.Int))
}

// convertResult converts the program's value for a message to the form f. gave is false if there was no value.
func (e *expression) convertResult(f form, m *devices.Message, value any, hasValue bool) (result, error) {
	switch {
	case f == asCondition:
		return e.condition(m, value, hasValue)
	case !hasValue:
		return result{}, nil
	case f == asValue:
		return plainValue(value)
	}
	var data strings.Builder
	var err error
	switch f {
	case asTree:
		err = cmp.Or(checkNestedText(value), gob.NewEncoder(&data).Encode(tree{value}))
	case asElements:
		err = writeElements(&data, value)
	default:
		var text []byte
		text, err = marshal(value)
		data.Write(text[:min(len(text), int(MaxPreview)+1)])
	}
	if err != nil {
		return result{}, devices.Permanent(err)
	}
	return result{gojq.TypeOf(value), data.String()}, nil
}

func (e *expression) condition(m *devices.Message, value any, hasValue bool) (result, error) {
	if answer, isBool := value.(bool); isBool {
		return result{"boolean", strconv.FormatBool(answer)}, nil
	}
	shown := "nothing"
	if hasValue {
		shown = gojq.Preview(value)
	}
	return result{}, e.explain(m, "a condition must give true or false, but this one gave "+shown)
}

func plainValue(value any) (result, error) {
	switch value := value.(type) {
	case nil:
		return result{}, nil
	case string:
		return result{string(devices.TypeText), value}, nil
	case int:
		return result{string(devices.TypeNumber), strconv.Itoa(value)}, nil
	case float64:
		if math.IsNaN(value) { // jq writes it as null
			return result{}, nil
		}
	}
	text, err := marshal(value)
	if err != nil {
		return result{}, devices.Permanent(err)
	}
	if gojq.TypeOf(value) == "number" {
		return result{string(devices.TypeNumber), string(text)}, nil
	}
	return result{string(devices.TypeJSON), string(text)}, nil
}

// writeElements writes nothing for a value that is not an array.
func writeElements(to *strings.Builder, value any) error {
	array, _ := value.([]any)
	for _, element := range array {
		text, isString := element.(string)
		if !isString {
			encoded, err := marshal(element)
			if err != nil {
				return err
			}
			text = string(encoded)
		}
		to.Write(binary.BigEndian.AppendUint32(nil, uint32(len(text))))
		to.WriteString(text)
	}
	return nil
}

// cutElement returns the first element that [writeElements] wrote, and the others.
func cutElement(data string) (element, rest string) {
	end := 4 + int(binary.BigEndian.Uint32([]byte(data[:4])))
	return data[4:end], data[end:]
}

// marshal writes a value as JSON. It fails where that would replace bytes.
func marshal(value any) ([]byte, error) {
	text, err := gojq.Marshal(value)
	if err != nil {
		return nil, fmt.Errorf("jq: %s", truncated(err))
	}
	if bytes.Contains(text, []byte(`\ufffd`)) {
		return text, checkNestedText(value)
	}
	return text, nil
}
