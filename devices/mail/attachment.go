package mail

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"mime"
	"path"
	"slices"
	"strings"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/format/charset"
	"github.com/sluice-engine/sluice/internal/format/formats"
	"github.com/sluice-engine/sluice/internal/network/smtpsend"
	"github.com/sluice-engine/sluice/internal/sandbox/query"
)

// maxFileName is in bytes.
const maxFileName = 255

// An Attachment holds the settings of one attached file.
type Attachment struct {
	Name    devices.Template   `yaml:"name" required:"true" shorthand:"true" doc:"The file's name. A character that Windows forbids in a name, such as a slash, becomes _."`
	Content devices.Expression `yaml:"content" jq:"sent" doc:"A jq program that gives the content: a string as it is, anything else as JSON. By default it is the message's body, byte for byte."`
	Base64  bool               `yaml:"base64" doc:"The content is in base64, and is decoded."`
	Type    string             `yaml:"type" doc:"The media type, such as application/pdf. By default it comes from the name's extension."`
}

// Validate implements [devices.Validator].
func (a Attachment) Validate() []devices.Problem {
	return slices.Concat(
		devices.Require(a.Type == "" || isFileType(a.Type), "write a media type such as application/pdf, and not message/… or multipart/…", "type"),
		devices.Require(!query.HasPlaceholder(a.Content), `content is jq, and takes no {{ }}: inside a string write \(.name)`, "content"),
	)
}

// isFileType reports whether a media type is valid for a part in base64.
func isFileType(contentType string) bool {
	mediaType, _, err := mime.ParseMediaType(contentType)
	main, _, hasSubtype := strings.Cut(mediaType, "/")
	return err == nil && hasSubtype && main != "message" && main != "multipart"
}

func (a Attachment) render(ctx context.Context, m *devices.Message) (smtpsend.Attachment, error) {
	name, err := a.fileName(ctx, m)
	if err != nil {
		return smtpsend.Attachment{}, fmt.Errorf("name: %w", err)
	}
	content, stated, err := a.content(ctx, m)
	if err != nil {
		return smtpsend.Attachment{}, fmt.Errorf("content: %w", err)
	}
	return smtpsend.Attachment{Name: name, Type: a.contentType(name, content, stated), Content: content}, nil
}

func (a Attachment) fileName(ctx context.Context, m *devices.Message) (string, error) {
	name, err := renderLine(ctx, a.Name, m, maxFileName)
	if err != nil {
		return "", err
	}
	if strings.Trim(name, ".") == "" {
		return "", devices.Permanent(errors.New("it is empty, or has only dots"))
	}
	return strings.Map(func(r rune) rune {
		if strings.ContainsRune(`"*/:<>?\|`, r) {
			return '_'
		}
		return r
	}, name), nil
}

// content returns the file's bytes, and their charset if that is stated.
func (a Attachment) content(ctx context.Context, m *devices.Message) (content []byte, stated string, err error) {
	content = m.Body()
	stated = m.Charset()
	if a.Content != nil {
		value, ok, err := a.Content.Value(ctx, m)
		if err != nil {
			return nil, "", err
		}
		if !ok {
			return nil, "", devices.Permanent(errors.New(`jq gave null or nothing; for an empty file, give ""`))
		}
		result := new(devices.Message)
		formats.SetText(result, []byte(value.Data))
		content = result.Body()
		stated = result.Charset()
	}
	if a.Base64 {
		content, err = base64.StdEncoding.AppendDecode(nil, content)
		return content, "", devices.Permanent(err)
	}
	// A reader trusts the charset that a file declares, so an edited text is converted back to it.
	declared := formats.MisdeclaredAs(content, stated)
	if declared == "" {
		return content, stated, nil
	}
	to, err := charset.Lookup(declared)
	if err == nil {
		content, err = formats.Convert(content, stated, to)
	}
	return content, declared, devices.Permanent(err)
}

// contentType returns the file's Content-Type. A text gets its charset, if it is valid in that.
func (a Attachment) contentType(name string, content []byte, stated string) string {
	mediaType, parameters, _ := mime.ParseMediaType(a.Type) // Validate has checked it
	if mediaType == "" {
		mediaType, _, _ = strings.Cut(mime.TypeByExtension(path.Ext(name)), ";")
		parameters = map[string]string{}
	}
	if !isFileType(mediaType) {
		return "application/octet-stream"
	}
	if strings.HasPrefix(mediaType, "text/") && parameters["charset"] == "" {
		if label := charsetLabel(content, stated); label != "" {
			parameters["charset"] = label
		}
	}
	return mime.FormatMediaType(mediaType, parameters)
}

// charsetLabel returns the name of a text's charset, or "" if the bytes are not valid in it.
func charsetLabel(content []byte, stated string) string {
	in, err := formats.CharsetOf(content, stated)
	if err == nil {
		_, err = in.Decode(content)
	}
	_, isMarked := charset.OfMark(content)
	switch {
	case err != nil:
		return ""
	case isMarked && !in.IsUTF8():
		return "utf-16" // the names with a byte order allow no mark
	}
	return strings.ToLower(in.String())
}
