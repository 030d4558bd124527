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
	"github.com/sluice-engine/sluice/internal/format/jsonvalue"
	"github.com/sluice-engine/sluice/internal/units"
)

// JSON is JSON text, which is written as YAML in a test file.
type JSON = config.JSON

// Content is a body. At most one of its fields is set.
type Content struct {
	JSON   JSON    `yaml:"json,omitempty"`
	Body   *string `yaml:"body,omitempty"`
	Base64 string  `yaml:"base64,omitempty"`
	// File is the file that contains the body, relative to the test file's folder.
	File string `yaml:"file,omitempty"`
	// isTyped says that Body was written in the test file, and so is text and not bytes.
	isTyped bool
}

// Validate implements [devices.Validator].
func (c *Content) Validate() []devices.Problem {
	if keys := c.bodyKeys(); len(keys) > 1 {
		return []devices.Problem{{Key: keys[1:2], Text: "the body is given by " + keys[0] + " already; use one of json, body, base64 and file"}}
	}
	return nil
}

// bodyKeys returns the YAML keys that are set, of those that specify a body.
func (c *Content) bodyKeys() (keys []string) {
	if c.JSON != "" {
		keys = append(keys, "json")
	}
	if c.Body != nil {
		keys = append(keys, "body")
	}
	if c.Base64 != "" {
		keys = append(keys, "base64")
	}
	if c.File != "" {
		keys = append(keys, "file")
	}
	return keys
}

// resolve turns a file or base64 into Body.
func (c *Content) resolve(dir string, limit devices.Size) error {
	var body []byte
	var err error
	switch {
	case c.Base64 != "":
		body, err = base64.StdEncoding.DecodeString(strings.ReplaceAll(c.Base64, " ", ""))
		if err != nil {
			return fmt.Errorf("cannot be decoded: %w", err)
		}
	case c.File != "":
		body, err = readBody(resolvePath(dir, c.File), limit)
		if err != nil {
			return fmt.Errorf("cannot be read: %w", err)
		}
	default:
		c.isTyped = c.Body != nil
		return nil
	}
	*c = Content{Body: new(string(body))}
	return nil
}

func resolvePath(dir, name string) string {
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
		parsed, _ := jsonvalue.Parse([]byte(value))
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
	case JSON(body).RoundTrips():
		return Content{JSON: JSON(body)}
	}
	return Content{Body: new(string(body))}
}

// MetaOf returns metadata in the form that a test file uses. A binary value becomes base64, as it does for jq.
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
