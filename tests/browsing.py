"""Headless Chromium, and what a reader does with the dashboard."""

import os
import shutil
from contextlib import contextmanager

import pytest
from selenium import webdriver
from selenium.common.exceptions import StaleElementReferenceException
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait


def chromium():
    program, driver = shutil.which("chromium") or shutil.which("chromium-browser"), shutil.which("chromedriver")
    if not (program and driver):
        pytest.skip("chromium and chromedriver are not on the PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
    for flag in [
        *flags.split(),
        "disable-sync",
        "disable-dev-shm-usage",
        *(["no-sandbox"] if os.geteuid() == 0 else []),
    ]:
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    return webdriver.Chrome(options, webdriver.ChromeService(driver))


def text_of(page, selector, containing=""):
    def found(_):
        text = page.find_element(By.CSS_SELECTOR, selector).text
        return containing in text and text

    return WebDriverWait(page, 60, 0.05, [StaleElementReferenceException]).until(found, f"{selector}: {containing}")


def count(page, selector):
    return len(page.find_elements(By.CSS_SELECTOR, selector))


def texts_of(page, selector):
    script = "return [...document.querySelectorAll(arguments[0])].map((each) => each.textContent)"
    return page.execute_script(script, selector)


def open_tab(page, name):
    page.find_element(By.LINK_TEXT, name).click()
    text_of(page, "nav [aria-current]", name)


def enter(page, selector, text):
    box = page.find_element(By.CSS_SELECTOR, selector)
    box.clear()
    box.send_keys(text + "\n")


def overflowing(page):
    script = """
        return [...document.querySelectorAll("body, main *:not(svg, svg *, .interval *, input, select)")]
          .filter((each) => each.checkVisibility() && each.clientWidth && each.scrollWidth > each.clientWidth + 1)
          .map((each) => each.outerHTML.slice(0, 100))
    """
    return page.execute_script(script)


def look_up(page, user_id):
    open_tab(page, "Users")
    enter(page, "#lookup [name=user]", user_id)
    return text_of(page, "#answer aside", user_id.strip())


def choose_model(page, model):
    open_tab(page, "Operations")
    text_of(page, "#models", model)
    page.find_element(By.XPATH, f"//*[@id='models']/button[.='{model}']").click()


def described(page, selector):
    """The text of each element, by the name in its title. Folded ones count too."""
    script = "return [...document.querySelectorAll(arguments[0])].map((each) => [each.title, each.textContent])"
    return dict(page.execute_script(script, selector))


@contextmanager
def phone(page):
    screen = {"width": 390, "height": 800, "deviceScaleFactor": 1, "mobile": False}
    page.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
    try:
        yield
    finally:
        page.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
