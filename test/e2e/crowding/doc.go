// Package crowding tests that connections without a token, uploads and pictures leave room for everyone else.
package crowding
