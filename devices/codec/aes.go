package codec

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"

	"github.com/sluice-engine/sluice/devices"
)

const keyAdvice = "make one with: openssl rand -base64 32"

// newCipher returns a cipher whose output is a random nonce of 12 bytes, the
// ciphertext, and a tag of 16 bytes. Its errors quote no part of the key.
func newCipher(secret devices.Secret) (cipher.AEAD, error) {
	text := strings.TrimSpace(string(secret))
	// Try hex first, because hex text is also valid base64.
	key, err := hex.DecodeString(text)
	if err != nil {
		key, err = decodeBase64(context.Background(), []byte(text))
	}
	if err != nil {
		return nil, errors.New("the key is neither base64 nor hex; " + keyAdvice)
	}
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, fmt.Errorf("the key has %d bytes, and needs 16, 24 or 32; %s", len(key), keyAdvice)
	}
	return cipher.NewGCMWithRandomNonce(block)
}

func encrypter(key devices.Secret) (conversion, error) {
	gcm, err := newCipher(key)
	encrypt := func(_ context.Context, body []byte) ([]byte, error) {
		return gcm.Seal(nil, nil, body, nil), nil
	}
	return encrypt, err
}

func decrypter(keys []devices.Secret) (_ conversion, err error) {
	ciphers := make([]cipher.AEAD, len(keys))
	for i, key := range keys {
		ciphers[i], err = newCipher(key)
		if err != nil {
			return nil, err
		}
	}
	return func(_ context.Context, body []byte) ([]byte, error) {
		if least := ciphers[0].Overhead(); len(body) < least {
			return nil, fmt.Errorf("the body has %d bytes, and its nonce and tag alone take %d", len(body), least)
		}
		for _, gcm := range ciphers {
			if plain, err := gcm.Open(nil, nil, body, nil); err == nil {
				return plain, nil
			}
		}
		return nil, errors.New("no key fits: the body has been changed, is still in base64, or needs a key that is not in key or old_keys")
	}, nil
}
