// Package manifest parses YAML and JSON files, and reads Secret manifests from them.
//
// [Text] turns a file's bytes into UTF-8, [Documents] parses that text, [Objects]
// flattens Lists, and [Secret] converts one of the objects.
//
// The input is untrusted and may hold secrets, so the work done on it is
// limited and no error quotes it.
package manifest
