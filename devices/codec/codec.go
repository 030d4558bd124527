// Package codec has the device that compresses, encodes or encrypts a body, or
// does the reverse.
package codec

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/budget"
	"github.com/sluice-engine/sluice/internal/units"
)

const (
	formatGzip   = "gzip"
	formatZstd   = "zstd"
	formatBase64 = "base64"
	formatAES    = "aes-gcm"
)

// Config holds the settings of a codec.
type Config struct {
	Encode  string           `yaml:"encode" enum:"gzip,zstd,base64,aes-gcm" doc:"The format to encode the body in; set this or decode. base64 uses the standard alphabet with padding. aes-gcm writes a random 12-byte nonce, the ciphertext and a 16-byte tag, with no associated data."`
	Decode  string           `yaml:"decode" enum:"gzip,zstd,base64,aes-gcm" doc:"The format to decode the body from; invalid input errors the message. gzip and zstd read concatenated streams. base64 also accepts the URL alphabet, line breaks and missing padding."`
	MaxSize *devices.Size    `yaml:"max_size" doc:"The largest result; a larger one errors the message. The default and maximum is the server's --max-body. A zstd window may be this large, or 8MB if that is more."`
	Key     devices.Secret   `yaml:"key" doc:"The key for aes-gcm: 16, 24 or 32 bytes, in base64 or hex. It is used as it is, with no key derivation. Replace it before it has encrypted 2^32 messages."`
	OldKeys []devices.Secret `yaml:"old_keys" doc:"Earlier keys, which decoding tries in turn after key. To rotate a key, update the readers first and then the writers."`
}

// Validate implements [devices.Validator].
func (c Config) Validate() (problems []devices.Problem) {
	refuse := func(text string, key ...string) { problems = append(problems, devices.Problem{Key: key, Text: text}) }
	aes := cmp.Or(c.Encode, c.Decode) == formatAES
	switch {
	case c.Encode == "" && c.Decode == "":
		refuse("a codec needs a direction: set encode or decode")
	case c.Encode != "" && c.Decode != "":
		refuse("a codec goes one way: keep encode or decode, and add a second codec for the other", "decode")
	case !aes && c.Key != "":
		refuse("only aes-gcm takes a key: leave it out", "key")
	case c.Decode != formatAES && len(c.OldKeys) > 0:
		refuse("only decode: aes-gcm tries old keys: leave them out", "old_keys")
	case aes && c.Key == "":
		refuse("aes-gcm needs a key: write key: ${secret:NAME}, and " + keyAdvice)
	case aes:
		if _, err := newCipher(c.Key); err != nil {
			refuse(err.Error(), "key")
		}
		for i, key := range c.OldKeys {
			if _, err := newCipher(key); err != nil {
				refuse(err.Error(), "old_keys", strconv.Itoa(i))
			}
		}
	}
	if c.MaxSize != nil && *c.MaxSize == 0 {
		refuse("must be more than 0; for the server's limit, leave it out", "max_size")
	}
	return problems
}

// Describe implements [devices.Describer].
func (c Config) Describe() string {
	if c.Encode != "" {
		return "encode " + c.Encode
	}
	return "decode " + c.Decode
}

// Kind returns the codec kind.
func Kind() devices.Kind {
	return devices.ProcessorKind("codec", "Compresses, encodes or encrypts a message's body, or undoes that.", Config{}, open)
}

// A conversion returns a new body, and is safe for concurrent use. If its
// result can be much larger than its input, it reserves memory as the result
// grows, and stops once that exceeds the limit.
type conversion func(ctx context.Context, body []byte) ([]byte, error)

type codec struct {
	name    string
	decodes bool
	convert conversion
	limit   devices.Size
	// limitedBy names the setting that the limit comes from.
	limitedBy string
}

func open(c Config, env devices.Env) (_ devices.Processor, err error) {
	d := codec{name: c.Describe(), decodes: c.Decode != "", limit: env.MaxBody, limitedBy: "the server's --max-body"}
	if c.MaxSize != nil && *c.MaxSize < d.limit {
		d.limit = *c.MaxSize
		d.limitedBy = "max_size"
	}
	switch {
	case c.Encode == formatGzip:
		d.convert = gzipEncoder()
	case c.Decode == formatGzip:
		d.convert = gzipDecoder(d.limit)
	case c.Encode == formatZstd:
		d.convert, err = zstdEncoder()
	case c.Decode == formatZstd:
		d.convert = zstdDecoder(d.limit)
	case c.Encode == formatBase64:
		d.convert = encodeBase64
	case c.Decode == formatBase64:
		d.convert = decodeBase64
	case c.Encode == formatAES:
		d.convert, err = encrypter(c.Key)
	default:
		d.convert, err = decrypter(append([]devices.Secret{c.Key}, c.OldKeys...))
	}
	return d, err
}

func (d codec) Process(ctx context.Context, m *devices.Message) devices.Result {
	if err := budget.Reserve(ctx, 2*devices.Size(len(m.Body()))); err != nil {
		return devices.Cancel(err)
	}
	body, err := d.convert(ctx, m.Body())
	if errors.Is(err, devices.ErrBusy) {
		return devices.Cancel(devices.ErrBusy)
	}
	if err == nil && devices.Size(len(body)) > d.limit {
		err = fmt.Errorf("the result is larger than %s, which is %s", units.FormatSize(d.limit), d.limitedBy)
	}
	if err != nil {
		return devices.Fail(devices.Permanent(fmt.Errorf("cannot %s: %w", d.name, err)))
	}
	if d.decodes {
		m.SetBytes(body) // a source's charset is that of the content
	} else {
		m.SetBody(body)
	}
	return devices.Pass()
}
