package cases

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"unicode/utf8"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/config"
)

// JSON is JSON text, which a test file spells as YAML.
type JSON = config.JSON

// Content is a body, given in at most one way.
type Content struct {
	JSON   JSON    `yaml:"json,omitempty"`
	Body   *string `yaml:"body,omitempty"`
	Base64 string  `yaml:"base64,omitempty"`
	// File holds the body. Its path starts at the test file's folder.
	File string `yaml:"file,omitempty"`
}

// ContentOf returns the most readable content that gives back exactly these bytes.
func ContentOf(body []byte) Content {
	switch {
	case !utf8.Valid(body) || bytes.ContainsRune(body, 0):
		return Content{Base64: base64.StdEncoding.EncodeToString(body)}
	case JSON(body).Survives():
		return Content{JSON: JSON(body)}
	}
	return Content{Body: new(string(body))}
}

// MetaOf returns metadata as a test gives it. A binary value becomes its base64, which is what jq sees of it.
func MetaOf(meta devices.Metadata) map[string]JSON {
	out := make(map[string]JSON, len(meta))
	for name, value := range meta {
		switch {
		case value.Type == devices.TypeBinary:
			out[name] = config.JSONString(base64.StdEncoding.EncodeToString([]byte(value.Data)))
		case value.Type != devices.TypeText && json.Valid([]byte(value.Data)):
			out[name] = JSON(value.Data)
		default:
			out[name] = config.JSONString(value.Data)
		}
	}
	return out
}
