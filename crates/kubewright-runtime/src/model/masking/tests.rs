use super::*;

fn mask_with(value: &[u8], text: &str) -> String {
    let values = SecretValues::new(Key::new(Some("team"), "postgres"));
    values.keep(&mut parts::of("key", value));
    values.mask(text).into_owned()
}

#[test]
fn a_setting_inside_a_file_or_a_url_is_masked_and_its_name_is_not() {
    for value in [
        "s3cr3t-pw\n",
        r#"{"auths": {"password": ["s3cr3t-pw"]}}"#,
        "\u{feff}db:\r\n  password: 's3cr3t-pw' # note\r\n",
        "users:\n- s3cr3t-pw\n",
        "export PASSWORD=\"s3cr3t-pw\"",
        "host=db password=s3cr3t-pw sslmode=require",
        "Server=db;Password=s3cr3t-pw;",
        "postgres://app:s3cr3t-pw@db:5432/app",
        "https://example.com/hook?token=s3cr3t-pw&a=b",
    ] {
        let found = mask_with(value.as_bytes(), "bad password `s3cr3t-pw` for team/postgres");
        assert_eq!(found, "bad password `[masked]` for team/postgres", "{value}");
    }
}

#[test]
fn ordinary_text_stays() {
    let text = "0 of 3 replicas of team/postgres are true to the administrator";
    for value in ["0", "true", "postgres", "admin", "", "{}"] {
        assert_eq!(mask_with(value.as_bytes(), text), text, "{value}");
    }
    assert_eq!(mask_with(b"4711", "pin 4711, port 47110"), "pin [masked], port 47110");
}

#[test]
fn any_value_is_masked_wherever_it_stands_and_however_it_is_quoted() {
    let mut random = fastrand::Rng::with_seed(1);
    let alphabet: Vec<char> = "abcXYZ019 \"\\/+%=:@é\u{7f}\n\t".chars().collect();
    for _ in 0..300 {
        let inside: String = (0..random.usize(4..200))
            .filter_map(|_| random.choice(&alphabet))
            .collect();
        let value = format!("Q{inside}Q");
        let encoded = percent_encoding::utf8_percent_encode(&value, percent_encoding::NON_ALPHANUMERIC);
        for quoted in [
            value.clone(),
            format!("{value:?}"),
            Value::from(format!("{value:?}")).to_string(),
            format!("{:#?}", value.as_bytes()),
            STANDARD.encode(format!("user:{value}")),
            encoded.to_string(),
        ] {
            let found = mask_with(value.as_bytes(), &format!("é <{quoted}> é"));
            let left = found.replace(MASK, "").replace(['"', '\\', '[', ']', '='], "");
            assert_eq!(left, "é <> é", "{value:?} as {quoted}");
        }
    }
}

#[test]
fn bytes_that_are_no_text_are_masked_too() {
    let value = [0xff, 0x00, 0x9f, b'k', b'e', b'y', 0xfe, 0x01];
    let text = format!(
        "{value:?} {} {}",
        STANDARD.encode(value),
        String::from_utf8_lossy(&value)
    );
    assert_eq!(mask_with(&value, &text), "[[masked]] [masked]= [masked]");
}
