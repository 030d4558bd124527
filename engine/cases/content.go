package cases

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/internal/units"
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

// Validate implements [devices.Validator].
func (c *Content) Validate() []devices.Problem {
	if ways := c.ways(); len(ways) > 1 {
		return []devices.Problem{{Key: ways[1:2], Text: "the body is given by " + ways[0] + " already; use one of json, body, base64 and file"}}
	}
	return nil
}

// ways returns the keys that give a body.
func (c *Content) ways() (keys []string) {
	for i, given := range []bool{c.JSON != "", c.Body != nil, c.Base64 != "", c.File != ""} {
		if given {
			keys = append(keys, []string{"json", "body", "base64", "file"}[i])
		}
	}
	return keys
}

// resolve turns a file or base64 into Body.
func (c *Content) resolve(dir string, limit devices.Size) error {
	var body []byte
	var err error
	switch {
	case c.Base64 != "":
		if body, err = base64.StdEncoding.DecodeString(strings.ReplaceAll(c.Base64, " ", "")); err != nil {
			return fmt.Errorf("cannot be decoded: %w", err)
		}
	case c.File != "":
		if body, err = readBody(within(dir, c.File), limit); err != nil {
			return fmt.Errorf("cannot be read: %w", err)
		}
	default:
		return nil
	}
	*c = Content{Body: new(string(body))}
	return nil
}

func within(dir, name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(dir, name)
}

func readBody(file string, limit devices.Size) ([]byte, error) {
	info, err := os.Stat(file)
	switch {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, errors.New("it is not a regular file")
	case devices.Size(info.Size()) > limit:
		return nil, fmt.Errorf("it is larger than the limit of %s for a body", units.FormatSize(limit))
	}
	return os.ReadFile(file)
}

// bytes returns the body of resolved content.
func (c *Content) bytes() []byte {
	if c.Body != nil {
		return []byte(*c.Body)
	}
	return []byte(c.JSON)
}

// metadata is the reverse of [MetaOf].
func metadata(meta map[string]JSON) devices.Metadata {
	out := make(devices.Metadata, len(meta))
	for name, value := range meta {
		parsed, _ := parseJSON([]byte(value))
		switch parsed := parsed.(type) {
		case string:
			out[name] = devices.Text(parsed)
		case json.Number:
			out[name] = devices.Number(parsed.String())
		default:
			out[name] = devices.JSON(string(value))
		}
	}
	return out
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
